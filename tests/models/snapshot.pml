/* A snapshot of a store while clients write: kv/gc/snapshot.cc, and kv/heap/change_log.cc.
 *
 * Two writers replace the records of two keys. The reader closes the gate, waits until no commit is
 * under way, and opens the gate again: that is the snapshot's moment. From then on the writers log
 * each record that they remove and each that they add. The reader must return exactly the records
 * that the keys had at that moment.
 *
 * Records are numbered in the order of their creation, and no address is reused; reclamation.pml
 * covers reuse. A grace period lasts until each writer has done a round that began within it.
 *
 *   check:
 *   check --full: -DWRITES=3
 *
 * BROKEN_NO_GATE       Writers log once they hear of the snapshot, and never pause their commits.
 * BROKEN_EARLY_JUDGING A removed record is judged at once, before its creation has been logged.
 * BROKEN_LOST_WRITER   A writer dies with its log unwritten, and the snapshot goes on.
 */

#ifndef WRITES
#define WRITES 2
#endif
#define BIT(record) (1 << (record))

mtype = { kNone, kGated, kLogging };
mtype phase = kNone;

byte slot[2], made = 2, writes_left = WRITES;
bool owes_round[2], is_dead[2], is_aborted;

/* Sets of records, a bit for each. */
byte logged_added, logged_removed, truth;

proctype writer(byte self) {
  mtype heard = kNone;
  byte added, removed, key;
end:
  do
  :: atomic { writes_left > 0 &&
#ifndef BROKEN_NO_GATE
      heard != kGated &&
#endif
      true ->
      writes_left--;
      if :: key = 0 :: key = 1 fi
    }
    d_step {
      if
      :: heard == kLogging -> removed = removed | BIT(slot[key]); added = added | BIT(made)
      :: else
      fi;
      slot[key] = made;
      made++;
      key = 0
    }
  :: d_step { /* A round of the reclaimer. */
      heard = phase;
      logged_added = logged_added | added;
      logged_removed = logged_removed | removed;
      added = 0;
      removed = 0;
      owes_round[self] = false
    }
  :: d_step { self == 0 ->
#ifndef BROKEN_LOST_WRITER
      is_aborted = is_aborted || phase != kNone;
#endif
      is_dead[self] = true
    }
    break
  od
}

inline grace() {
  d_step { owes_round[0] = true; owes_round[1] = true }
  (!owes_round[0] || is_dead[0]) && !owes_round[1]
}

/* Accepts the records that were seen before the grace period, unless they were logged as added.
 * The records that were logged as removed are judged by the next call. */
inline judge() {
  d_step {
#ifdef BROKEN_EARLY_JUDGING
    seen = seen | logged_removed;
#endif
    given = given | (seen & ~logged_added);
    seen = logged_removed
  }
}

init {
  byte seen, given;
  atomic { slot[1] = 1; run writer(0); run writer(1) }
  phase = kGated;
  grace();
  d_step { phase = kLogging; truth = BIT(slot[0]) | BIT(slot[1]) }

  seen = BIT(slot[0]);
  grace();
  judge();
  seen = seen | BIT(slot[1]);
  grace();
  judge();
  grace();
  judge();
  assert(is_aborted || given == truth)
}
