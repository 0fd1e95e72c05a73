/* A lock that goes from writer to writer by message: kv/lock/lock_client.cc and lock_queue.cc.
 *
 * The holder hands the lock to its successor, and may send the hand-over again. Either message may
 * be late or lost, and the successor may leave before it arrives, in which case its core frees the
 * lock. A third client takes the lock whenever the word is free, or its lease has ended. No two may
 * hold valid leases at once, and tokens must rise.
 *
 * Left out: the queue's order, readers, and clocks. Instead, each change of the word starts a lease
 * that ends at any later time, for all who have inherited it at once.
 *
 *   check:
 *
 * BROKEN_NO_RESERVATION  The holder hands on a token that the word's stamp has not reached.
 * BROKEN_NEW_LEASE       The successor counts a whole lease from the message.
 * BROKEN_TRUSTS_REPEAT   The successor uses a repeated hand-over without changing the word.
 * BROKEN_FREES_REPEAT    A repeated hand-over that finds no waiter frees the lock.
 */

byte stamp = 1;        /* The word, which the holder has taken with token 1. */
bool is_held = true;
byte expired;          /* The leases of all stamps up to this one have ended. */
byte lease[3] = { 1, 0, 0 };  /* The stamp whose lease each client counts on, or 0. */
byte newest_token = 1;

byte sent_stamp, sent_token;
bool first_is_on_its_way, repeat_is_on_its_way, successor_waits = true;

#define is_valid(client) (lease[client] > expired)

inline enter(client, token, lease_of) {
  lease[client] = lease_of;
  assert(is_valid(0) + is_valid(1) + is_valid(2) <= 1 && token > newest_token);
  newest_token = token
}

inline free_if(seen) { if :: stamp == seen -> stamp++; is_held = false :: else fi }

active proctype clock() { end: do :: atomic { expired < stamp -> expired++ } od }

active proctype holder() {
  lease[0] = 0;
end:
  atomic {
    stamp == 1 ->
#ifndef BROKEN_NO_RESERVATION
    stamp++;
#endif
    sent_stamp = stamp; sent_token = 2; first_is_on_its_way = true
  }
  repeat_is_on_its_way = true
}

active proctype successor() {
  bool must_renew;
  atomic {
    if
    :: first_is_on_its_way -> first_is_on_its_way = false; must_renew = expired >= sent_stamp
#ifdef BROKEN_TRUSTS_REPEAT
    :: repeat_is_on_its_way -> repeat_is_on_its_way = false; must_renew = expired >= sent_stamp
#else
    :: repeat_is_on_its_way -> repeat_is_on_its_way = false; must_renew = true
#endif
    :: successor_waits = false; goto done  /* It gives up. */
    fi;
    if
#ifdef BROKEN_NEW_LEASE
    :: enter(1, sent_token, stamp + 1)
#endif
    :: !must_renew -> enter(1, sent_token, sent_stamp)
    :: must_renew && stamp == sent_stamp -> stamp++; enter(1, sent_token, stamp)
    :: else
    fi
  }
  successor_waits = false;  /* It leaves the queue, and keeps the lock. */
done:
  skip
}

active proctype successors_core() {
end:
  do
  :: atomic { !successor_waits && first_is_on_its_way ->
      first_is_on_its_way = false; free_if(sent_stamp) }
#ifdef BROKEN_FREES_REPEAT
  :: atomic { !successor_waits && repeat_is_on_its_way ->
      repeat_is_on_its_way = false; free_if(sent_stamp) }
#endif
  od
}

active proctype third() {
end:
  atomic { !is_held || expired >= stamp -> stamp++; is_held = true; enter(2, stamp, stamp) }
}
