/* Members of a cluster that are told to stop: kv/cluster/member/departure.cc and
 * kv/cluster/map/plan.cc.
 *
 * One partition has two copies among NODES members. Each member may be told to stop at any time.
 * One member may have crashed beforehand, and stays present in etcd until its lease lapses. Some
 * live member must always have a copy.
 *
 * Left out: a crash of a member after it has been probed, which amounts to the crash of a last
 * copy; data directories, with which a member that stops keeps its copy; and the work of copying
 * keys to a learner.
 *
 *   check:
 *   check --full: -DNODES=4
 *
 * BROKEN_NO_CHECK     A member leaves without asking whether another has a copy.
 * BROKEN_NO_COMPARE   A member stores its map even if the map has changed since it read it.
 * BROKEN_NO_PROBE     A member trusts the other's lease in etcd, and does not probe that member.
 */

#ifndef NODES
#define NODES 3
#endif
#define ALL ((1 << NODES) - 1)
#define kEpochs 7

/* Sets of members, a bit for each. */
byte alive = ALL, present = ALL, copies = 3, learners;
byte epoch;

proctype member(byte self) {
  byte seen_epoch, others;
end:
  do
  :: d_step { (alive & self) && epoch < kEpochs ->
      seen_epoch = epoch;
      others = copies & present & ~self
    }
    if
#ifdef BROKEN_NO_CHECK
    :: true ->
#elif defined(BROKEN_NO_PROBE)
    :: others != 0 ->
#else
    :: others != 0 && (others & alive) == others ->
#endif
      atomic {
        if
#ifdef BROKEN_NO_COMPARE
        :: true ->
#else
        :: epoch == seen_epoch ->
#endif
          copies = (others != 0 -> others : copies);
          learners = learners & ~self;
          present = present & ~self;
          epoch++;
          alive = alive & ~self;
          assert(copies & alive)
        :: else
        fi
      }
    :: else
    fi
  od
}

proctype planner() {
  byte node;
end:
  do
  :: d_step { present != alive -> present = alive } /* A lease lapses. */
  :: d_step { epoch < kEpochs && (copies & present) && (copies & ~present) ->
      copies = copies & present;
      epoch++;
      assert(copies & alive)
    }
  :: atomic { epoch < kEpochs && learners == 0 && (copies & (copies - 1)) == 0 ->
      select(node : 0 .. NODES - 1);
      learners = present & ~copies & (1 << node);
      epoch = epoch + (learners != 0)
    }
  :: d_step { epoch < kEpochs && (learners & alive) && (copies & alive) ->
      copies = copies | learners;
      learners = 0;
      epoch++
    }
  od
}

init {
  byte node;
  atomic {
    if
    :: alive = alive & ~1
    :: skip
    fi;
    for (node : 0 .. NODES - 1) { run member(1 << node) }
    run planner()
  }
}
