/* A transaction on a full cluster: kv/cluster/client/lock_records.cc and cluster_locker.cc.
 *
 * An attempt has locked the key B, and its primary lock A has just reached the primary. The
 * follower may be too full ever to take that record. A change of a lock's state needs no memory,
 * and neither does an erase, but a release may fail at any time. The primary may be lost once.
 * Other clients read B, and erase A. The erase must finish; A must never come back after it; and
 * every reader must get the attempt's value of B exactly if the attempt commits in the end.
 *
 * Left out: the races of replication (replication.pml), so a copy is a read and then one step.
 *
 *   check:
 *
 * BROKEN_ANY_TERM         The owner commits on a new primary.
 * BROKEN_COMMITS_EARLY    The owner commits before the follower has the primary lock.
 * BROKEN_ERASES_CHANGES   The erase removes a committed primary lock, with the change of B inside.
 */

/* What a copy of A holds. The states of the lock record are in the order of `LockState`. */
#define EARLIER 0
#define PENDING 1
#define COMMITTED 2
#define ERASED 3
#define ABORTED 4
#define GONE 5

byte copy[2] = { PENDING, EARLIER };
byte primary;                     /* Is also the term. */
bool has_room, b_is_held = true;
bool saw_old, saw_new, is_erased;

#define has_committed(state) (state == COMMITTED || state == ERASED)
#define is_lock(state) (state != EARLIER && state != GONE)

/* Reads A, and replicates it. Sets `is_shown` if the reader may act on `seen`. */
inline peek() {
  atomic { term = primary; seen = copy[term] }
  atomic {
    if
    :: primary == 0 && copy[1] < seen && (is_lock(copy[1]) || seen == GONE || has_room) ->
      copy[1] = seen
    :: else
    fi;
    is_shown = term == primary && (term == 1 || copy[1] >= seen || !has_committed(seen));
    /* A reader that is shown no state fails, which a full follower must not cause. */
    assert(is_shown || term != primary)
  }
}

inline swap(from, to) {
  atomic { is_swapped = copy[primary] == from; if :: is_swapped -> copy[primary] = to :: else fi }
}

active proctype owner() {
  byte term, seen;
  bool is_shown, is_swapped;
  peek();
#ifndef BROKEN_COMMITS_EARLY
  is_shown = is_shown && copy[1] != EARLIER;
#endif
  atomic {
#ifndef BROKEN_ANY_TERM
    is_shown = is_shown && primary == 0;
#endif
    if :: is_shown -> swap(PENDING, COMMITTED) :: else fi;
    assert(!is_swapped || !saw_old)
  }
}

active [2] proctype client() {
  byte term, seen;
  bool is_shown, is_swapped, was_erased;
  do
  :: was_erased = is_erased;
    peek();
    if
    :: !is_shown
    :: is_shown && seen == PENDING && term == primary -> swap(PENDING, ABORTED)
    :: is_shown && seen != PENDING && seen != EARLIER ->
      assert(!was_erased || seen == ERASED || seen == GONE);
      if
      :: atomic {
          b_is_held ->
          if :: has_committed(seen) -> saw_new = true :: else -> saw_old = true fi;
          assert(!(saw_old && saw_new));
          if :: b_is_held = false :: skip fi
        }
#ifdef BROKEN_ERASES_CHANGES
      :: seen == COMMITTED -> swap(COMMITTED, GONE)
#else
      :: seen == COMMITTED -> swap(COMMITTED, ERASED)
#endif
      :: seen == ABORTED -> swap(ABORTED, GONE)
      :: seen == ERASED || seen == GONE -> is_erased = true
      fi
    :: else
    fi
  :: break
  od
}

active proctype operator() {
  do
  :: has_room = !has_room
  :: primary = 1
  :: break
  od
}
