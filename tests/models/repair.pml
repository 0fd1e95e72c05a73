/* A repair that spans several map versions: kv/cluster/map/plan.cc, and the walk of
 * kv/cluster/member/repairer.cc.
 *
 * One partition has one key. The map version (`epoch` here) advances for any reason, and some
 * versions add or drop the partition's learner. The primary's walk begins in one version, goes on
 * through later versions, and then reports the version in which it began. The learner becomes a
 * copy if it has been a learner ever since that version, and must then have the key's latest value.
 *
 * Left out: fencing, which fencing.pml covers, so a write always goes to the members of the current
 * version; and the learner's own walk, which is the same with the roles exchanged.
 *
 *   check:
 *   check --full: -DEPOCHS=8
 *
 * BROKEN_REPORTS_THE_END  The walk reports the version in which it has ended.
 * BROKEN_KEEPS_ITS_START  A learner that was dropped and is added again keeps its first version.
 * BROKEN_HIDES_A_FAILURE  A key that could not be copied is not reported.
 */

#ifndef EPOCHS
#define EPOCHS 5
#endif

byte epoch = 1, learning_since, repaired;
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
    repaired = (has_failed -> 0 : began)
  od
}

active proctype cluster() {
end:
  do
  :: d_step { !is_learner -> is_current = false } /* A write that the node misses. */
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
  :: d_step { is_learner && repaired >= learning_since -> assert(is_current) }
    break
  od
}
