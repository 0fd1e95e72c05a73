/* Proving that several keys were absent at the same moment, without allocating memory:
 * kv/format/erasure_stamp.h and kv/store/transaction_attempt.cc.
 *
 * Before a writer removes a key, it writes a new number to the key's erasure stamp. A reader reads
 * the stamps, finds each key absent, finds each absent again, and reads the stamps again. If they
 * are unchanged, both keys were absent between the two passes.
 *
 *   check:
 *   check --full: -DSTEPS=8
 *
 * BROKEN_NO_STAMP       The reader trusts a key that is absent twice.
 * BROKEN_STAMP_AFTER    The writer stamps after its removal.
 * BROKEN_STAMP_ON_INSERT The writer stamps before an insert instead.
 * BROKEN_ONE_PASS       The reader looks at each key once.
 */

#ifndef STEPS
#define STEPS 5
#endif

bool present[2];
byte stamp[2], stamps, steps_left = STEPS;

inline write_stamp() { d_step { stamps++; stamp[key] = stamps } }

proctype writer(byte key) {
end:
  do
  :: d_step { steps_left > 0 -> steps_left-- }
    if
    :: !present[key] ->
#ifdef BROKEN_STAMP_ON_INSERT
      write_stamp();
#endif
      present[key] = true
    :: else ->
#if !defined(BROKEN_STAMP_AFTER) && !defined(BROKEN_STAMP_ON_INSERT)
      write_stamp();
#endif
      present[key] = false;
#ifdef BROKEN_STAMP_AFTER
      write_stamp();
#endif
    fi
  od
}

init {
  byte before[2];
  bool is_valid = true, was_true;
  atomic { run writer(0); run writer(1) }
  before[0] = stamp[0];
  before[1] = stamp[1];
  is_valid = !present[0];
  is_valid = is_valid && !present[1];
  was_true = !present[0] && !present[1];
#ifndef BROKEN_ONE_PASS
  is_valid = is_valid && !present[0];
  is_valid = is_valid && !present[1];
#endif
#ifndef BROKEN_NO_STAMP
  is_valid = is_valid && before[0] == stamp[0];
  is_valid = is_valid && before[1] == stamp[1];
#endif
  assert(!is_valid || was_true)
}
