/* A transaction on a full cluster: kv/cluster/client/lock_records.cc.
 *
 * An attempt has locked the keys A (its primary lock) and B, and writes both. One client erases A,
 * and another client reads. Releasing a lock record may fail at any time for lack of memory, but
 * marking the primary lock as void cannot fail. The erase must finish; A must never come back after
 * the erase; and B must have the attempt's value exactly if the attempt has committed.
 *
 * Left out: replication (replication.pml), so each CAS is one step.
 *
 *   check:
 *
 * BROKEN_ERASES_ANCHOR  The erase removes a committed primary lock, with the change of B inside.
 * BROKEN_VOID_ABORTS    A void primary lock counts as aborted, though it has committed.
 * BROKEN_OWNER_IGNORES  The owner replaces its primary lock although the lock has become void.
 */

mtype = { kOld, kNew, kAbsent, kPending, kCommitted, kHeld };
mtype a = kPending, b = kHeld;
bool is_void, has_committed, is_erased;

#ifdef BROKEN_VOID_ABORTS
#define says_committed (a == kCommitted && !is_void)
#else
#define says_committed (a == kCommitted)
#endif

/* Each release needs memory, and so may fail and do nothing. */
inline release_b(value) { if :: atomic { b == kHeld -> b = value } :: skip fi }
inline release_a(seen, was_void, value) {
  if :: atomic { a == seen && is_void == was_void -> a = value; is_void = false } :: skip fi
}

active proctype owner() {
  atomic { if :: a == kPending && !is_void -> a = kCommitted; has_committed = true :: else fi }
  if
  :: has_committed ->
    release_b(kNew);
#ifdef BROKEN_OWNER_IGNORES
    if :: b != kHeld -> release_a(kCommitted, is_void, kNew) :: else fi
#else
    if :: b != kHeld -> release_a(kCommitted, false, kNew) :: else fi
#endif
  :: else
  fi
}

active proctype eraser() {
  atomic {
    if
    :: a == kPending -> is_void = true
    :: else
    fi
  }
  atomic {
    if
#ifndef BROKEN_ERASES_ANCHOR
    :: a == kCommitted -> is_void = true
#endif
    :: else -> a = kAbsent; is_void = false
    fi;
    is_erased = true
  }
}

active proctype reader() {
  mtype seen, answer;
  bool was_void, was_erased, is_decided;
  do
  :: atomic { seen = a; was_void = is_void; was_erased = is_erased }
    assert(!was_erased || seen == kAbsent || (seen == kCommitted && was_void));
    if
    :: seen == kCommitted ->
      release_b(kNew);
      if :: b != kHeld -> release_a(seen, was_void, (was_void -> kAbsent : kNew)) :: else fi
    :: else
    fi
  :: b == kHeld ->
    atomic { is_decided = a != kPending || is_void; answer = (says_committed -> kNew : kOld) }
    if :: is_decided -> release_b(answer) :: else fi;
    atomic { assert(!is_decided || b != kHeld || (answer == kNew) == has_committed) }
  :: atomic { b != kHeld -> assert((b == kNew) == has_committed) }
  :: break
  od
}
