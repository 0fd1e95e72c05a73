/* The fencing of an old map: rdma/node/leases.cc, kv/cluster/client/peer.cc and
 * kv/cluster/client/routing_table.cc.
 *
 * In the old map, a key has its primary on node A and a follower on node B. The new map has only B,
 * although A still answers. An old client never learns of the new map: it goes on reading A, and
 * copying to B. It may stall at any point, and its connection to B may break without its knowing.
 * Once a new client has written at B, the old client must neither return A's value nor change B's.
 *
 * Left out: further map versions, whose members overlap in the same way, and clock drift.
 *
 * Bounds: TICKS steps of time, of which a lease lasts two.
 *
 *   check:
 *   check --full: -DTICKS=12
 *
 * BROKEN_RENEWS_OLD     B renews a lease of the old map after it has heard of the new map.
 * BROKEN_NO_GHOST       B forgets the lease of a client whose connection has broken.
 * BROKEN_NO_EXPULSION   B serves the new map once the old lease lapses, but keeps the connection.
 * BROKEN_FROM_REPLY     The client counts its lease from the answer, and not from its request.
 * BROKEN_CHECKS_FIRST   The client checks its lease only before it reads.
 */

#ifndef TICKS
#define TICKS 6
#endif
#define kLease 2

byte now;

/* Node B. */
bool knows_new, is_connected = true, is_overwritten;
byte old_lease_end;

active proctype clock() {
end:
  do :: d_step { now < TICKS -> now++ } od
}

active proctype old_client() {
  byte asked, open_until;
  bool is_stale;
end:
  do
  :: asked = now;
    if
    :: atomic {
#ifdef BROKEN_RENEWS_OLD
        is_connected || knows_new ->
#else
        is_connected && !knows_new ->
#endif
        old_lease_end = now + kLease
      }
#ifdef BROKEN_FROM_REPLY
      open_until = now + kLease
#else
      open_until = asked + kLease
#endif
    :: skip
    fi
  :: now < open_until ->
    is_stale = is_overwritten; /* Its READ at A. */
#ifdef BROKEN_CHECKS_FIRST
    assert(!is_stale)
#else
    d_step { assert(!is_stale || now >= open_until) }
#endif
  :: now < open_until ->
    d_step { assert(!is_connected || !is_overwritten) } /* Its CAS at B. */
  od
}

active proctype network() {
  atomic {
    is_connected = false;
#ifdef BROKEN_NO_GHOST
    old_lease_end = 0
#endif
  }
}

active proctype new_client() {
  knows_new = true;
end:
  atomic {
    now >= old_lease_end ->
#ifndef BROKEN_NO_EXPULSION
    is_connected = false;
#endif
  }
  is_overwritten = true
}
