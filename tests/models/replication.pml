/* Replication of one key: kv/cluster/client/replication.cc and router.cc.
 *
 * Two clients put, erase and read the key, and restore its first version, as an aborted transaction
 * does. A writer may read the followers before its commit, which then stands in for its first read
 * of the primary. Nodes die until one is left, and any surviving node may become the primary. Each read must
 * return a write that is no older than every write that was acknowledged or returned before the
 * read began.
 *
 * Left out: fencing (fencing.pml), so a new map ends every call at once; races at the primary
 * (absorption.pml); learners, which are followers that cannot become the primary; and the reuse of
 * records (reclamation.pml), so a CAS wins exactly if the slot has not changed since the look.
 *
 * Bounds: COPIES nodes, WRITES writes, and READS reads.
 *
 *   check: -DWRITES=2
 *   check --full:
 *   check --full: -DCOPIES=3 -DWRITES=1
 *
 * BROKEN_SHOWS_UNSETTLED  A reader does not replicate what it has read.
 * BROKEN_PRIMARY_FIRST    A client reads the primary before it reads the followers.
 * BROKEN_NO_PLACEHOLDER   A client links its copy into an empty slot directly.
 * BROKEN_SAME_VERSION     A client takes an equal version as proof that a follower is up to date.
 * BROKEN_ONE_CHANGE       A client takes any single change of a follower as such proof.
 * BROKEN_NO_BURIAL        A client empties a follower while another follower has the value.
 * BROKEN_LATE_LOOK        A writer takes its commit for a read of the primary, but reads the followers later.
 * BROKEN_EARLY_CHANGES    A writer counts a follower's changes from a read before its commit.
 */

#ifdef BROKEN_NO_BURIAL
#define COPIES 3
#define WRITES 1
#endif
#ifndef COPIES
#define COPIES 2
#endif
#ifndef WRITES
#define WRITES 3
#endif
#ifndef READS
#define READS 2
#endif

/* What a slot holds. A record is its version, from kFirst on. */
#define kEmpty 0
#define kPlaceholder 1
#define kFirst 2
#define kTombstone 16
#define is_live(word) (word >= kFirst && word < kTombstone)
#define value_of(word) (is_live(word) -> word : kEmpty)

byte slot[COPIES] = kFirst;
bool replicated[COPIES];
bool dead[COPIES];
byte primary, epoch;
byte changed[COPIES]; /* For each slot, the set of clients that have not looked since it changed. */

/* The values in the order in which primaries took them. `floor` is the latest that must survive. */
byte history[WRITES + 1] = kFirst;
byte writes, reads, floor;

#define me (1 << _pid)
#define is_unchanged(node) ((changed[node] & me) == 0)
#define is_clear(word) (word == kEmpty || is_live(word))
hidden byte i;

inline set(node, word) {
  slot[node] = word;
  replicated[node] = false;
  changed[node] = 3
}

inline look(node, into) {
  into = slot[node];
  changed[node] = changed[node] & ~me
}

/* Each step is one verb, with the reasoning that follows it. */
#define at(f, step) d_step { if :: f != primary && !dead[f] -> step(f) :: else fi }
#if COPIES == 2
#define each_follower(step) at(1, step)
#else
#define each_follower(step) at(1, step); at(2, step)
#endif

inline look_again(f) {
  if :: has_looked && slot[f] != seen[f] && changes[f] < 2 -> changes[f]++ :: else fi;
  look(f, seen[f])
}

inline read_primary() {
  d_step {
    look(primary, record);
    was_replicated = replicated[primary];
    all_have_it = true;
    is_over = true
  }
}

inline bring_up(f) {
  if
  :: seen[f] == kEmpty ->
    if
#ifdef BROKEN_NO_PLACEHOLDER
    :: !done[f] && slot[f] == kEmpty -> set(f, record); done[f] = true
#else
    :: !done[f] && slot[f] == kEmpty -> set(f, kPlaceholder)
#endif
    :: else
    fi;
    all_have_it = false
#ifdef BROKEN_SAME_VERSION
  :: seen[f] == record -> done[f] = true
#else
  :: seen[f] == record && was_replicated -> done[f] = true
#endif
  :: else ->
#ifdef BROKEN_ONE_CHANGE
    done[f] = done[f] || (is_live(seen[f]) && changes[f] >= 1);
#else
    done[f] = done[f] || (is_live(seen[f]) && changes[f] >= (seen[f] == record -> 1 : 2));
#endif
    if
    :: !done[f] && is_unchanged(f) -> set(f, record); done[f] = true
    :: else -> all_have_it = false
    fi
  fi;
  is_over = is_over && done[f]
}

inline put_tombstone(f) {
  if :: is_live(seen[f]) && is_unchanged(f) -> set(f, seen[f] + kTombstone) :: else fi;
  is_over = false
}

inline empty_follower(f) {
  if
  :: seen[f] == kEmpty -> is_over = is_over && (record == kEmpty || record == tombstone)
  :: seen[f] != kEmpty && is_unchanged(f) -> set(f, kEmpty)
  :: else -> is_over = false
  fi
}

#if COPIES == 2 || defined(BROKEN_NO_BURIAL)
#define needs_tombstones false
#else
#define needs_tombstones (epoch == 0 && (is_live(seen[1]) || is_live(seen[2])))
#endif

inline replicate() {
  do
  :: !is_over || is_direct ->
#ifdef BROKEN_PRIMARY_FIRST
    is_direct = false;
    read_primary();
    each_follower(look_again);
#else
    if
#ifdef BROKEN_LATE_LOOK
    :: is_direct -> each_follower(look_again)
#else
    :: is_direct
#endif
    :: else -> each_follower(look_again); read_primary()
    fi;
#endif
    if
    :: is_live(record) ->
      each_follower(bring_up);
      d_step {
        replicated[primary] = replicated[primary] || (all_have_it && is_unchanged(primary));
#ifdef BROKEN_EARLY_CHANGES
        has_looked = true;
#else
        has_looked = !is_direct;
#endif
        is_direct = false
      }
    :: !is_live(record) && needs_tombstones ->
      each_follower(put_tombstone);
      has_looked = true
    :: else ->
      each_follower(empty_follower);
      d_step {
        if
        :: is_over && record != kEmpty && is_unchanged(primary) -> set(primary, kEmpty)
        :: else -> is_over = is_over && record == kEmpty
        fi;
        tombstone = record;
        has_looked = true
      }
    fi
  :: else -> break
  od
}

active [2] proctype client() {
  byte record, tombstone, seen[COPIES], changes[COPIES], rank, own_epoch;
  bool done[COPIES], has_looked, all_have_it, was_replicated, is_over, is_direct;
end:
  do
  :: own_epoch = epoch;
    if
    :: writes < WRITES -> each_follower(look_again); is_direct = true
    :: true
    fi;
end_idle:
    atomic {
      writes < WRITES || reads < READS || !is_clear(slot[primary]) ->
      is_direct = is_direct && own_epoch == epoch;
      if
      :: writes < WRITES && is_clear(slot[primary]) ->
        writes++;
        rank = writes;
        if
        :: set(primary, kFirst + writes)
        :: is_live(slot[primary]) && slot[primary] != kFirst -> set(primary, kFirst)
        :: is_live(slot[primary]) -> set(primary, slot[primary] + kTombstone)
        fi;
        history[writes] = value_of(slot[primary]);
        is_direct = is_direct && is_live(slot[primary]);
        if :: is_direct -> read_primary() :: else fi
      :: reads < READS && is_clear(slot[primary]) ->
        is_direct = false;
        reads++;
        rank = floor;
        do :: rank <= writes && history[rank] != slot[primary] -> rank++ :: else -> break od;
        assert(rank <= writes);
#ifdef BROKEN_SHOWS_UNSETTLED
        is_over = true
#else
        is_over = slot[primary] == kEmpty || replicated[primary]
#endif
      :: !is_clear(slot[primary]) -> is_direct = false
      fi;
      own_epoch = epoch
    }
    { replicate() } unless { own_epoch != epoch };
    atomic {
      floor = (own_epoch == epoch && rank > floor -> rank : floor);
      for (i : 0 .. COPIES - 1) {
        seen[i] = 0; changes[i] = 0; done[i] = false; changed[i] = changed[i] | me
      }
      record = 0; tombstone = 0; rank = 0; own_epoch = 0;
      has_looked = false; all_have_it = false; was_replicated = false; is_over = false;
      is_direct = false
    }
  od
}

active proctype fate() {
end:
  do
  :: atomic {
      epoch < COPIES - 1 ->
      epoch++;
      dead[primary] = true;
      if
      :: !dead[1] -> primary = 1
      :: !dead[COPIES - 1] -> primary = COPIES - 1
      fi
    }
  od
}
