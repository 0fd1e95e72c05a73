/* Repair that outlasts epochs: kv/cluster/map/plan.cc, and the walk of mender.cc.
 *
 * One partition has one key. Epochs come for any reason, and some add or drop its learner. The
 * primary's walk begins in one epoch, and goes on through later ones. It then reports the epoch in
 * which it began. The learner becomes a copy if it has been one since then, and must have the key's
 * latest value.
 *
 * Left out: fencing, which fencing.pml covers, so that a write goes to the members of the present
 * epoch; and the learner's own walk, which is the same with the roles changed.
 *
 *   check:
 *   check --full: -DEPOCHS=8
 *
 * BROKEN_REPORTS_THE_END  The walk reports the epoch in which it has ended.
 * BROKEN_KEEPS_ITS_START  A learner that was dropped and is added again keeps its first epoch.
 * BROKEN_HIDES_A_FAILURE  A key that could not be copied is not reported.
 */

#ifndef EPOCHS
#define EPOCHS 5
#endif

byte epoch = 1, learning_since, mended;
bool is_learner, is_current;

active proctype walker() {
  byte began;
  bool has_failed;
end:
  do
  :: began = epoch;
    if
    :: d_step { is_current = is_current || is_learner; has_failed = false }
    :: has_failed = true
    fi;
#ifdef BROKEN_HIDES_A_FAILURE
    has_failed = false;
#endif
#ifdef BROKEN_REPORTS_THE_END
    began = epoch;
#endif
    mended = (has_failed -> 0 : began)
  od
}

active proctype cluster() {
end:
  do
  :: d_step { !is_learner -> is_current = false } /* A write that passes it by. */
  :: d_step { epoch < EPOCHS -> epoch++ }
  :: d_step { epoch < EPOCHS && is_learner -> epoch++; is_learner = false }
  :: d_step { epoch < EPOCHS && !is_learner ->
      epoch++;
      is_learner = true;
#ifdef BROKEN_KEEPS_ITS_START
      learning_since = (learning_since == 0 -> epoch : learning_since)
#else
      learning_since = epoch
#endif
    }
  :: d_step { is_learner && mended >= learning_since -> assert(is_current) }
    break
  od
}
