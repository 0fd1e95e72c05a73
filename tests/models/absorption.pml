/* Absorption, and combining within a core: kv/sync/attempt.cc, kv/access/write_batch.cc and
 * kv/sync/combiner.h.
 *
 * Fibers write one key through their core's `Combiner::KeyEntry`. Meanwhile
 * rivals on other cores overwrite, modify and erase the key, and put a second key with the same
 * fingerprint, which may take the first key's slot. The answers must be linearizable, and no fiber
 * may be left waiting in the combiner.
 *
 * A leader may first `watch` either slot, whatever it holds.
 *
 * Left out: the queue (queue.pml), the reuse of records (reclamation.pml), failures, and a `modify`
 * that declines. `find` and `link` are one step each; inserts.pml shows why that is sound. A record
 * never changes, so its READ is one step with the verb that found it. A rival's write is only its
 * winning CAS, since a failed CAS changes nothing.
 *
 * Bounds: FIBERS calls of any kind, of which the last REMOTE are made on a second core, and RIVALS
 * writes by rivals. Fibers are alike, so they are numbered in the order in which they begin.
 *
 *   check:
 *   check: -DFIBERS=3 -DRIVALS=2
 *   check --full: -DFIBERS=3 -DREMOTE=1 -DRIVALS=1
 *   check --full: -DFIBERS=3
 *   check --full: -DFIBERS=4 -DRIVALS=1
 *
 * BROKEN_LATE_JOINER     Members that joined after the look-up are absorbed with the others.
 * BROKEN_OLD_READ        Late members are answered from the look-up if the batch changes nothing.
 * BROKEN_ANY_WINNER      A winner absorbs even if it read the value that it replaced.
 * BROKEN_NO_KEY_CHECK    `read_winner` takes the fingerprint for proof of the key.
 * BROKEN_BLIND_HINT      A watcher assumes that an unchanged slot holds its key.
 * BROKEN_STILL_WATCH     A watcher is absorbed by an overwrite that it did not see land.
 */

#ifndef FIBERS
#define FIBERS 2
#endif
#ifndef REMOTE
#define REMOTE 0
#endif
#ifndef RIVALS
#define RIVALS 3
#endif

#define CALLS (FIBERS + RIVALS)
#include "linearizability.inc"

/* The memory node. A slot word stands for its record too: a value, a key and the header's flag. */
#define kOtherKey 16
#define kBlindOverwrite 32
#define value_in(word) (word % kOtherKey)
#define holds(word, key) (word && (word & kOtherKey) == key * kOtherKey)
byte slot[2] = { kFirstValue, 0 };

#define slot_of(key) (holds(slot[0], key) -> 0 : 1)
#define word_of(key) (holds(slot[slot_of(key)], key) -> slot[slot_of(key)] : 0)
#define vacancy (slot[0] -> 1 : 0)
#define index_is_true (value_in(word_of(0)) == truth[0] && value_in(word_of(1)) == truth[1])

/* The cores. A `Write` is named by the number of its call, and 0 is null. */
typedef KeyEntry {
  bool taken;
  byte waiting;
  byte visits
};
KeyEntry desks[2];
byte next[FIBERS + 1];
bool leads[FIBERS + 1];

#define me (_pid + 1)
#define is_remote (me > FIBERS - REMOTE)
#define desk desks[is_remote]
#define answered(member) (call[member].operation == 0)

hidden byte member, value;

/* WriteBatch. The leader is `me`, and `sealed` and `last` are the marks in its list. */

inline admit() {
  do
  :: desk.waiting ->
    next[last] = desk.waiting;
    last = desk.waiting;
    desk.waiting = next[last];
    next[last] = 0
  :: else -> break
  od
}

inline seal() {
  d_step { admit(); sealed = last }
}

mtype = { kNothing, kLookAgain, kSwing };  /* `kSwing` is `kSet`, or `kErase` if the plan is 0. */

inline apply() {
  d_step {
    admit();
    action = kNothing;
    plan = value_in(word);
    member = me;
    do
    :: member ->
      call[member].answer = answer_to(member, plan);
      action = (succeeds(member, plan) -> kSwing : action);
      plan = value_after(member, plan);
      if
      :: member == sealed && (action == kNothing || (!word && !plan)) -> action = kNothing; break
      :: else -> member = next[member]
      fi
    :: else -> action = (!word && !plan -> kLookAgain : action); break
    od;
    skip
  }
}

/* Takes the members up to `final` off the list, and ends each with `ending`. */
#define answer_through(final, ending) \
  d_step {                            \
    member = me;                      \
    do                                \
    :: ending;                        \
      if                              \
      :: member == final -> break     \
      :: else ->                      \
        member = next[me];            \
        next[me] = next[member];      \
        next[member] = 0              \
      fi                              \
    od;                               \
    skip                              \
  }

/* The members take effect in a row while the key holds `word`, and must leave the key unchanged. */
inline end_in_row() {
  value = (member == me -> value_in(word) : value);
  assert(call[member].seen & view(member, value_in(word)));
  assert(call[member].answer == answer_to(member, value));
  value = value_after(member, value);
  assert(member != sealed || value == value_in(word));
  end(member)
}

inline answer_applied() {
  answer_through(last, take_effect(member));
  assert(index_is_true)
}
inline answer_sealed() { answer_through(sealed, end_in_row()) }
inline answer_overwritten() { answer_through(sealed, end_overwritten(member)) }

inline find_whether_sealed_are_blind() {
  d_step {
    member = me;
    do
    :: is_blind(member) && member != sealed -> member = next[member]
    :: else -> break
    od;
    sealed_are_blind = is_blind(member)
  }
}

/* Attempt. `word` and `position` are the probe. */

#ifdef BROKEN_NO_KEY_CHECK
#define winner_has_key (word != 0)
#else
#define winner_has_key holds(word, 0)
#endif

#ifdef BROKEN_ANY_WINNER
#define winner_is_blind true
#else
#define winner_is_blind (word & kBlindOverwrite)
#endif

inline link() {
  if
  :: !word_of(0) && !slot[position] -> slot[position] = plan; answer_applied(); goto done
  :: else -> goto look_up
  fi
}

inline replace() {
  if
  :: slot[position] == word ->  /* CAS */
    slot[position] = (plan -> plan + is_blind(me) * kBlindOverwrite : 0);
    answer_applied();
    goto done
  :: else -> word = slot[position]
  fi;
#ifdef BROKEN_LATE_JOINER
  sealed = last;
#endif
  find_whether_sealed_are_blind();
  if
  :: sealed_are_blind && winner_has_key && winner_is_blind -> answer_overwritten(); goto done
  :: else -> sealed_are_blind = false; sealed = last  /* `seal_applied` */
  fi;
  if
  :: winner_has_key -> goto decide
  :: goto look_up  /* Required if the winner has another key; also happens with a stale pin. */
  fi
}

#ifdef BROKEN_STILL_WATCH
#define has_changed true
#else
#define has_changed (word != plan)
#endif

/* `plan` holds the word from the first of the two reads. */
inline watch() {
  atomic {
    seal();
    find_whether_sealed_are_blind();
    if
    :: !sealed_are_blind -> goto look_up
    :: else
    fi
  }
  atomic {
    if
    :: position = 0
    :: position = 1
    fi;
    plan = slot[position]
  }
  atomic {
    word = slot[position];
    sealed_are_blind = false;
    if
    :: has_changed && winner_has_key && winner_is_blind -> answer_overwritten(); goto done
#ifdef BROKEN_BLIND_HINT
    :: word && !has_changed -> goto decide
#endif
    :: else
    fi;
    plan = 0;
    if
    :: winner_has_key -> goto decide
    :: else
    fi
  }
}

active [FIBERS] proctype fiber() {
  byte sealed, last, word, plan;
  mtype action;
  bit position;
  bool sealed_are_blind;

  atomic {  /* `Combiner::Visit` */
    desk.visits == me - (is_remote -> FIBERS - REMOTE + 1 : 1);
    desk.visits++;
    if
    :: begin(me, kPut, 0)
    :: begin(me, kUpdate, 0)
    :: begin(me, kInsert, 0)
    :: begin(me, kErase, 0)
    :: begin(me, kModify, 0)
    fi;
    if
    :: desk.taken -> next[me] = desk.waiting; desk.waiting = me
    :: else -> desk.taken = true; leads[me] = true
    fi;
    if
    :: answered(me) -> goto returned
    :: leads[me] -> leads[me] = false; next[me] = 0; last = me
    fi
  }

  if
  :: skip
  :: is_blind(me) -> watch()
  fi;

look_up:
  atomic { sealed_are_blind = false; word = 0; plan = 0; action = 0; position = 0; seal() }
  atomic {  /* `find` */
    word = word_of(0);
    position = (word -> slot_of(0) : vacancy)
  }

decide:
  atomic {
#ifdef BROKEN_OLD_READ
    if
    :: !word -> seal()
    :: else
    fi;
#endif
    apply();
    if
    :: action == kNothing -> answer_sealed(); goto done
    :: action != kNothing -> goto look_up  /* `kLookAgain`, or a wait for memory. */
    :: action == kSwing
    fi
  }
  atomic {
    if
    :: word -> replace()
    :: else -> link()
    fi
  }

done:
  atomic {
    if  /* `~WriteBatch` */
    :: next[me] -> next[last] = desk.waiting; desk.waiting = next[me]; next[me] = 0
    :: else
    fi;
    if  /* `~Visit` */
    :: desk.waiting -> leads[desk.waiting] = true; desk.waiting = next[desk.waiting]
    :: else -> desk.taken = false
    fi;

    /* Clear dead variables, so that states which differ only in their history merge. */
    sealed = 0; last = 0; word = 0; plan = 0; action = 0; position = 0; sealed_are_blind = 0
  }
returned:
  skip
}

inline commit_at_once(kind, its_key) {
  d_step {
    begin(rival, kind, its_key);
    call[rival].answer = answer_to(rival, truth[its_key]);
    value = value_after(rival, truth[its_key]);
    slot[(truth[its_key] -> slot_of(its_key) : vacancy)] =
        (!value -> 0 : value + its_key * kOtherKey +
                       (truth[its_key] && is_blind(rival)) * kBlindOverwrite);
    take_effect(rival);
    assert(index_is_true);
    rival++
  }
}

active proctype rivals() {
  byte rival = FIBERS + 1;
end_any_time:
  do
  :: atomic {
      rival <= CALLS;
      if
      :: commit_at_once(kPut, 0)
      :: commit_at_once(kModify, 0)
      :: truth[0] -> commit_at_once(kErase, 0)
      :: commit_at_once(kPut, 1)
      fi
    }
  od
}
