/* A chain of the file system whose etcd goes back in time: fs/agent/chain.cc.
 *
 * Each of two replicas notes on its disk the last chain version in which it has served; the model's
 * variables call a version an epoch. For each replica, the chain in etcd has the last version in
 * which that replica was a link. etcd may be restored once from any earlier moment, with both
 * agents stopped. A replica that joins is made a copy of the head, and that must never erase a
 * write which the head lacks. If the head comes from a version that etcd has forgotten, replicas up
 * to that version may join too.
 *
 * Left out: the race of two agents for one change of the chain, which is a CAS in etcd.
 *
 *   check:
 *   check --full: -DEPOCHS=8
 *
 * BROKEN_NO_CHECK       Any replica joins.
 * BROKEN_CHAINS_EPOCH   A replica joins if its version is below the chain's, which may have been
 *                       reached a second time.
 */

#ifndef EPOCHS
#define EPOCHS 6
#endif

typedef Chain { byte epoch; byte links; byte last[2]; byte inherited }
Chain chain, backup;

byte disk_epoch[2], writes[2]; /* A bit for the write of each version. */
byte made;
bool is_running = true;

#define IS_LINK(replica) (chain.links & (1 << (replica)))

inline copy(to, from) {
  to.epoch = from.epoch; to.links = from.links; to.inherited = from.inherited;
  to.last[0] = from.last[0]; to.last[1] = from.last[1]
}

inline serve(replica) {
  if
  :: IS_LINK(replica) ->
    chain.last[replica] = chain.epoch;
    disk_epoch[replica] = chain.epoch;
    writes[replica] = writes[replica] | (1 << made)
  :: else
  fi
}

inline begin_epoch(members) { chain.links = members; chain.epoch++; serve(0); serve(1); made++ }

#if defined(BROKEN_NO_CHECK)
#define MAY_JOIN(replica) true
#elif defined(BROKEN_CHAINS_EPOCH)
#define MAY_JOIN(replica) (disk_epoch[replica] <= chain.epoch)
#else
#define MAY_JOIN(replica) \
  (disk_epoch[replica] <= chain.last[replica] || disk_epoch[replica] <= chain.inherited)
#endif

proctype agent(byte self) {
end:
  do
  :: d_step { made < EPOCHS && is_running && chain.links == 3 -> begin_epoch(1 << self) }
  :: d_step { made < EPOCHS && is_running && !IS_LINK(self) && MAY_JOIN(self) ->
      assert((writes[self] & ~writes[1 - self]) == 0);
      writes[self] = writes[1 - self];
      begin_epoch(3)
    }
  :: d_step { made < EPOCHS && !is_running && IS_LINK(self) ->
      is_running = true;
      chain.inherited = (disk_epoch[self] > chain.last[self] -> disk_epoch[self] : chain.inherited);
      chain.epoch = (disk_epoch[self] > chain.epoch -> disk_epoch[self] : chain.epoch);
      begin_epoch(1 << self)
    }
  od
}

init {
  atomic { begin_epoch(3); run agent(0); run agent(1) }
  d_step { copy(backup, chain) }
  d_step { copy(chain, backup); is_running = false }
}
