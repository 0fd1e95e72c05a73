/* CIDER's queue with global write combining: kv/sync/key_queue.cc, and cider.cc, which drives it.
 *
 * Writers of up to two keys share one queue. Messages arrive in any order, late or never, and any
 * wait may time out. The answers must be linearizable, and the last writer to leave must leave the
 * queue empty. Without time-outs, no writer may wait forever, and no two may write at once.
 *
 * Left out: batches (absorption.pml), the index (inserts.pml), the reuse of records
 * (reclamation.pml), keys too long for a message, and lost connections. A record never changes,
 * so its READ is one step with that of its slot. Credits only choose who queues; with OPTIMISTS,
 * any writer may bypass the queue. handover.pml has the ring in which neighbours find each other,
 * and the hint that a grant carries.
 *
 * Bounds: WRITERS calls on KEYS keys, each any of the first OPERATIONS of put, modify, erase and
 * update. At first, one key is present and the other absent. Writers are alike, so they are
 * numbered in the order in which they join.
 *
 *   check:
 *   check: -DWRITERS=4 -DKEYS=1 -DOPERATIONS=1 -DOPTIMISTS=0
 *   check: -DWRITERS=4 -DOPTIMISTS=0 -DTIMEOUTS=0
 *   check --full: -DWRITERS=4 -DKEYS=1 -DOPERATIONS=2 -DOPTIMISTS=0
 *   check --full: -DWRITERS=4 -DOPERATIONS=1 -DOPTIMISTS=0
 *
 * BROKEN_TAIL_LEFT           A waiter that has timed out does not release its place.
 * BROKEN_ANY_COMMIT          The coordinator reports any outcome as a blind overwrite.
 * BROKEN_RESULT_WITHOUT_KEY  A blind writer returns on the result of another key.
 * BROKEN_LATE_BATCH          The coordinator reads who follows it only after its write.
 * BROKEN_STALE_MESSAGE       A message names a client, and so reaches that client's next visit.
 */

#ifdef BROKEN_STALE_MESSAGE /* The fifth visit is the third writer's next visit. */
#define WRITERS 5
#define KEYS 1
#define OPERATIONS 1
#define OPTIMISTS 0
#define address_of(stay) (stay == 5 -> 3 : stay)
#else
#define address_of(stay) stay
#endif

#ifndef WRITERS
#define WRITERS 3
#endif
#ifndef KEYS
#define KEYS 2
#endif
#ifndef OPERATIONS
#define OPERATIONS 4
#endif
#ifndef OPTIMISTS
#define OPTIMISTS 1
#endif
#ifndef TIMEOUTS
#define TIMEOUTS 1
#endif

#define CALLS WRITERS
#include "linearizability.inc"

/* The memory node. A slot word stands for its record too: a value, and the header's flag. */
#define kBlindOverwrite 16
#define value_in(word) (word % kBlindOverwrite)
byte slot[2] = { kFirstValue, 0 };
byte tail;
byte behind[WRITERS + 1];    /* The ring: who has joined directly behind a writer, */
byte tag[WRITERS + 1];       /* and 0, or 1 more than the key of a blind writer. */

/* Messages on their way: the kind, the sender of a link, and the key that was overwritten. */
#define kNoKey 2
mtype = { kLink, kGrant, kOverwritten, kOverwrittenAndGrant };
chan wire[WRITERS + 1] = [WRITERS + 2] of { mtype, byte, byte };
bool listening[WRITERS + 1];

byte arrived;
byte departed;

#define ticket (_pid + 1)

/* Sorted, since the order of sending means nothing. */
inline send(to, kind, other, overwritten_key) {
  if
  :: listening[address_of(to)] -> wire[address_of(to)] !! kind, other, overwritten_key
  :: else
  fi
}

#define inbox wire[address_of(ticket)]

#ifdef BROKEN_RESULT_WITHOUT_KEY
#define names_own_key true
#else
#define names_own_key (named == key)
#endif

inline take_result() {
  is_overwritten = is_overwritten || (!has_turn && blind && names_own_key);
  has_turn = true;
  named = 0
}

/* Delivers any of the messages, which is all that a fiber can tell of their timing. */
inline await(condition) {
  do
  :: inbox ?? kLink, successor, _
  :: inbox ?? kGrant, _, _ -> has_turn = true
  :: inbox ?? kOverwrittenAndGrant, _, named -> take_result()
  :: inbox ?? kOverwritten, _, named -> take_result(); is_released = true
  :: condition || TIMEOUTS -> break
  od
}

inline join() {
  listening[address_of(ticket)] = true;
  predecessor = tail;  /* The fetch-and-add. */
  tail = ticket;
  behind[predecessor] = (predecessor -> ticket : 0);
  tag[ticket] = (blind -> key + 1 : 0);
  if
  :: predecessor -> send(predecessor, kLink, ticket, kNoKey)
  :: else
  fi
}

/* The batch is any run of the writers behind this one. Tags of different keys may be equal, which
 * gives the queue a second holder as a time-out does. */
inline read_followers() {
  last = ticket;
  do
  :: behind[last] && (tag[behind[last]] == key + 1 || TIMEOUTS) -> last = behind[last]
  :: break
  od;
  last = (last == ticket -> 0 : last)
}

inline wait() {
  atomic {
    await(has_turn);
#ifdef BROKEN_TAIL_LEFT
    is_released = is_released || !has_turn;
#endif
    has_turn = true;
    if
    :: is_overwritten -> end_overwritten(ticket); goto release
    :: !is_overwritten && blind && successor && !is_released
    :: else -> goto write
    fi
  }
#ifndef BROKEN_LATE_BATCH
  atomic { read_followers() }
#endif
}

/* `Attempt::run`, until the call is answered. */
inline run_attempts() {
  word = slot[key];  /* READ */
retry:
  atomic {
    call[ticket].answer = answer_to(ticket, value_in(word));
    if
    :: !succeeds(ticket, value_in(word)) -> end_unchanged(ticket, value_in(word))
    :: else ->
      if
      :: slot[key] == word ->  /* CAS */
        overwrote = blind && word;
        slot[key] = value_after(ticket, value_in(word)) + overwrote * kBlindOverwrite;
        take_effect(ticket);
        assert(value_in(slot[key]) == truth[key])
      :: else ->
        assert(TIMEOUTS || OPTIMISTS);
        call[ticket].answer = 0;
        if
        :: !word || !slot[key] -> word = 0; goto write
        :: word && slot[key] -> word = slot[key]; goto retry
        :: word && blind && slot[key] & kBlindOverwrite ->  /* Under `auto`, it is absorbed. */
          overwrote = true;
          end_overwritten(ticket)
        fi
      fi
    fi;
    word = 0
  }
}

inline release_batch() {
  member = behind[ticket];
  do
  :: member == last -> send(member, kOverwrittenAndGrant, 0, key); break
  :: else -> send(member, kOverwritten, 0, key); member = behind[member]
  od;
  member = 0
}

/* Clears dead variables, so that states which differ only in their history merge. */
inline leave() {
  departed = departed | 1 << ticket;
#ifndef BROKEN_STALE_MESSAGE  /* That variant must be refuted by a lost write. */
  assert(departed != (2 << WRITERS) - 2 || tail == 0);
  listening[ticket] = false;
  do
  :: inbox ? _, _, _
  :: empty(inbox) -> break
  od;
#endif
  has_turn = 0; successor = 0; is_overwritten = 0; is_released = 0; last = 0;
  key = 0; blind = 0; overwrote = 0;
  goto gone
}

/* If the successor is already known, there is no CAS, and the wait ends at once. */
inline pass_on() {
  atomic {
    if
    :: !successor && tail == ticket -> tail = 0; leave()  /* CAS */
    :: else
    fi
  }
  atomic {
    await(successor);
    if
    :: !successor  /* A successor that is not known yet will time out. */
    :: else -> send(successor, kGrant, 0, kNoKey)
    fi;
    leave()
  }
}

active [WRITERS] proctype writer() {
  bit key;
  bool blind, overwrote, has_turn, is_overwritten, is_released;
  byte word, predecessor, successor, named;
  byte last, member;  /* Of the coordinator's batch, or 0. */

  atomic {
    arrived == ticket - 1 && (address_of(ticket) == ticket || departed & 1 << address_of(ticket));
    arrived++;
    if
    :: key = 0
    :: KEYS > 1 -> key = 1
    fi;
    if
    :: begin(ticket, kPut, key)
    :: OPERATIONS > 1 -> begin(ticket, kModify, key)
    :: OPERATIONS > 2 -> begin(ticket, kErase, key)
    :: OPERATIONS > 3 -> begin(ticket, kUpdate, key)
    fi;
    blind = is_blind(ticket);
    if
    :: OPTIMISTS -> goto write
    :: join()
    fi;
    if
    :: predecessor -> predecessor = 0  /* The value is not needed again. */
    :: else -> has_turn = true; goto write
    fi
  }
  wait();  /* Goes on to `write`, or to `release` if the call is overwritten. */

write:
  run_attempts();

release:  /* `Place::leave` */
  atomic {
    await(true);
#ifdef BROKEN_ANY_COMMIT
    overwrote = true;
#endif
#ifdef BROKEN_LATE_BATCH
    read_followers();
#endif
    if
    :: !listening[address_of(ticket)] || is_released -> leave()  /* An optimist never queued. */
    :: listening[address_of(ticket)] && !is_released && overwrote && last ->
      release_batch();
      leave()
    :: else -> blind = 0; overwrote = 0; last = 0
    fi
  }
  pass_on();

gone:
  skip
}
