/* Partitions that go back to a checkpoint while a transaction runs: kv/cluster/map/plan.cc and
 * kv/cluster/client/lock_records.cc.
 *
 * The keys A and B are in two partitions, and each partition may lose all its copies at any time.
 * The cluster's first transaction locks A, which is its primary lock, and B, and writes both.
 * Whenever both partitions serve, a reader must find both writes or neither.
 *
 * Left out: replication, so a partition is one copy; how a checkpoint comes to be of one moment
 * (snapshot.pml); and `pippin cluster rollback`, with which an operator accepts a torn transaction.
 *
 *   check:
 *
 * BROKEN_NO_ANNOUNCEMENT  The client commits without setting `Map::has_transactions`.
 * BROKEN_ROLLS_BACK_PART  The planner takes one partition back although there are transactions.
 * BROKEN_IGNORES_LOSSES   The client commits although a partition went back before it announced.
 * BROKEN_KEEPS_VERSION    A lock record from a checkpoint has its old version, so its owner commits.
 */

#define A 0
#define B 1
#define kCrashes 3

mtype = { kOld, kNew, kLocked, kCommitted };
mtype key[2] = kOld, saved[2] = kOld;
bool is_lost[2];
bool owns_primary_lock;  /* A has the lock record with the version that the client chose. */

/* The map in etcd. Each edit of it is a compare-and-swap, and so one step. */
bool has_transactions;
byte losses;

#define both_serve (!is_lost[A] && !is_lost[B])
#define a_is_new (key[A] == kNew || key[A] == kCommitted)
#define b_is_new (key[B] == kNew || (key[B] == kLocked && key[A] == kCommitted))

active proctype client() {
  byte losses_at_first_lock = 0;
  bool may_commit;
  if :: losses_at_first_lock = losses :: skip /* Its map is an old one. */ fi;
end_a:
  atomic { !is_lost[A] -> key[A] = kLocked; owns_primary_lock = true }
end_b:
  atomic { !is_lost[B] -> key[B] = kLocked }
  atomic {
#ifndef BROKEN_NO_ANNOUNCEMENT
    has_transactions = true;
#endif
#ifdef BROKEN_IGNORES_LOSSES
    may_commit = true
#else
    may_commit = losses == losses_at_first_lock
#endif
  }
end_commit:
  atomic { may_commit && !is_lost[A] && owns_primary_lock -> key[A] = kCommitted }
}

/* Any client that finds a committed primary lock releases B, and then A. */
active proctype finisher() {
end:
  do
  :: atomic { both_serve && key[A] == kCommitted && key[B] == kLocked -> key[B] = kNew }
  :: atomic { both_serve && key[A] == kCommitted && key[B] != kLocked -> key[A] = kNew }
  od
}

inline roll_back(partition) {
  key[partition] = saved[partition];
  is_lost[partition] = false;
#ifdef BROKEN_KEEPS_VERSION
  owns_primary_lock = owns_primary_lock && key[A] == kLocked
#else
  owns_primary_lock = owns_primary_lock && partition != A
#endif
}

#ifdef BROKEN_ROLLS_BACK_PART
#define may_roll_back_part true
#else
#define may_roll_back_part (!has_transactions)
#endif

active proctype cluster() {
  byte crashes;
end:
  do
  :: atomic { both_serve -> saved[A] = key[A]; saved[B] = key[B] }
  :: atomic { crashes < kCrashes -> crashes++; if :: is_lost[A] = true :: is_lost[B] = true fi }
  :: atomic { is_lost[A] && is_lost[B] -> roll_back(A); roll_back(B); losses++ }
  :: atomic { is_lost[A] && !is_lost[B] && may_roll_back_part -> roll_back(A); losses++ }
  :: atomic { is_lost[B] && !is_lost[A] && may_roll_back_part -> roll_back(B); losses++ }
  :: atomic { both_serve -> assert(a_is_new == b_is_new) }
  od
}
