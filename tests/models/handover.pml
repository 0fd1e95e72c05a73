/* Two parts of a hand-over in a key's queue: kv/sync/queue_table.cc, and Attempt::start_from.
 *
 * The ring. Two neighbours each write their entry and then read the other's. Unless another queue
 * overwrites an entry, one of them must see the other at the first try.
 *
 * The hint. The holder commits an increment, and sends the slot word, the value and an epoch. The
 * successor increments from that hint. Meanwhile a third writer increments too, frees the old chunk
 * by epochs, and reuses it. No increment may be lost.
 *
 * Left out: the order of the queue and combining (queue.pml), and how announcements travel
 * (reclamation.pml), so a pin is one step.
 *
 *   check:
 *
 * BROKEN_READS_FIRST    A writer reads its neighbour's entry before it writes its own.
 * BROKEN_ANY_EPOCH      The successor uses a hint that is older than its pin.
 * BROKEN_EPOCH_TOO_LATE The hint has an epoch that the holder has read after its commit.
 */

bool entry[2], has_seen[2];
byte met;

active [2] proctype neighbour() {
#ifdef BROKEN_READS_FIRST
  has_seen[_pid] = entry[1 - _pid];
  entry[_pid] = true;
#else
  entry[_pid] = true;
  has_seen[_pid] = entry[1 - _pid];
#endif
  atomic { met++; assert(met < 2 || has_seen[0] || has_seen[1]) }
}

/* Chunk 1 is the holder's record, 2 the third writer's, and 3 the successor's. */
#define kNoPin 255
byte slot, value[4], increments;
byte epoch, pinned = kNoPin;
byte hinted_value, hinted_epoch;
bool is_sent;

inline increment_into(chunk) { value[chunk] = value[slot] + 1; slot = chunk; increments++ }

active proctype holder() {
  hinted_epoch = epoch;
  atomic { increment_into(1); hinted_value = value[1] }
#ifdef BROKEN_EPOCH_TOO_LATE
  hinted_epoch = epoch;
#endif
  is_sent = true
}

active proctype third() {
  byte needed;
end_replace:
  atomic { slot == 1 -> increment_into(2) }
  atomic { epoch++; needed = epoch }
end_reuse:
  pinned >= needed;
  atomic { increment_into(1) }
}

active proctype successor() {
  is_sent;
  pinned = epoch;
  atomic {
    if
#ifdef BROKEN_ANY_EPOCH
    :: slot == 1 ->
#else
    :: slot == 1 && pinned <= hinted_epoch ->
#endif
      value[3] = hinted_value + 1; slot = 3; increments++  /* The CAS wins. */
    :: else -> increment_into(3)
    fi;
    assert(value[slot] == increments)
  }
  pinned = kNoPin
}
