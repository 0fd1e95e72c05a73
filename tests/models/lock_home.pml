/* The home of a cluster's lock table: kv/lock/home_watcher.cc.
 *
 * Two clients want one lock. The table may move at any time, and its former home goes on answering.
 * No two clients may have a valid lease at once.
 *
 * Left out: the lock at one home, which is taken to exclude (lock_handover.pml), and which a holder
 * renews for ever. Clocks run at one rate, and a lease is LEASE ticks.
 *
 *   check:
 *
 * BROKEN_NO_WAIT           A new home grants the lock at once.
 * BROKEN_TRUST_FROM_REPLY  A client counts its trust from the end of its read.
 * BROKEN_ENDLESS_TRUST     A lease depends only on its renewals at the home.
 */

#define LEASE 2
#define kMostMoves 2

byte home;              /* The key: the number of the home, */
bool is_settled = true; /* and whether the leases of former homes have ended. */
bool is_held[kMostMoves + 1];

/* For each client. The timers count ticks down to 0. */
byte known_home[2], trust[2], next_trust[2], until_open[2];
bool holds[2];

#ifdef BROKEN_ENDLESS_TRUST
#define is_valid(client) holds[client]
#else
#define is_valid(client) (holds[client] && trust[client] > 0)
#endif
#define count_down(timer) timer = (timer > 0 -> timer - 1 : 0)

active [2] proctype client() {
  byte seen;
  bool seen_settled;
end:
  do
  :: atomic { next_trust[_pid] = LEASE }
    atomic { seen = home; seen_settled = is_settled }
    atomic {
#ifdef BROKEN_TRUST_FROM_REPLY
      next_trust[_pid] = LEASE;
#endif
      holds[_pid] = holds[_pid] && seen == known_home[_pid] && trust[_pid] > 0;
      until_open[_pid] = (seen_settled -> 0 : (seen != known_home[_pid] -> LEASE : until_open[_pid]));
      known_home[_pid] = seen;
      trust[_pid] = next_trust[_pid];
      seen = 0; seen_settled = false; next_trust[_pid] = 0
    }
  :: atomic { known_home[_pid] == home && home != 0 && until_open[_pid] == 0 -> is_settled = true }
  :: atomic {
#ifndef BROKEN_NO_WAIT
      until_open[_pid] == 0 &&
#endif
      trust[_pid] > 0 && !is_held[known_home[_pid]] ->
      is_held[known_home[_pid]] = true; holds[_pid] = true
    }
  od
}

active proctype world() {
end:
  do
  :: atomic { home < kMostMoves -> home++; is_settled = false }
  :: d_step {
      count_down(trust[0]); count_down(next_trust[0]); count_down(until_open[0]);
      count_down(trust[1]); count_down(next_trust[1]); count_down(until_open[1])
    }
  :: assert(!(is_valid(0) && is_valid(1)))
  od
}
