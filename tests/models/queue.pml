/* CIDER's queue with global write combining: kv/sync/key_queue.cc, and cider.cc, which drives it.
 *
 * Writers of up to two keys share one queue. Messages arrive in any order, late or never, and any
 * wait may time out. The answers must be linearizable, and the last writer to leave must leave the
 * queue empty. Without time-outs, no writer may wait forever, and no two may write at once.
 *
 * Left out: batches (absorption.pml), the index (inserts.pml), the reuse of records
 * (reclamation.pml), keys too long for a message, and lost connections. A record never changes,
 * so its READ is one step with that of its slot. Credits only choose who queues; with OPTIMISTS,
 * any writer may bypass the queue.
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
 * BROKEN_MODIFY_AS_TAIL      The executor reports any commit as a blind overwrite.
 * BROKEN_RESULT_WITHOUT_KEY  A blind writer returns on the result of another key.
 * BROKEN_STALE_MESSAGE       A message names a client, and so reaches that client's next visit.
 */

#ifdef BROKEN_STALE_MESSAGE /* The fourth visit is the second writer's next visit. */
#define WRITERS 4
#define KEYS 1
#define OPERATIONS 1
#define OPTIMISTS 0
#define address_of(stay) (stay == 4 -> 2 : stay)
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

/* Messages on their way: the kind, `other`, and the key that was overwritten, if any. */
#define kNoKey 2
mtype = { kLink, kGrant, kExecute, kResult };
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

/* Delivers any of the messages, which is all that a fiber can tell of their timing. */
inline await(condition) {
  do
  :: inbox ?? kLink, successor, _
  :: inbox ?? kGrant, _, _ -> granted = true
  :: inbox ?? kExecute, 2, _ -> coordinator = 2  /* The first and last writers never send this. */
  :: inbox ?? kExecute, 3, _ -> coordinator = 3
  :: inbox ?? kExecute, 4, _ -> coordinator = 4
  :: inbox ?? kResult, result_other, result_key
  :: condition || TIMEOUTS -> break
  od
}

inline join() {
  listening[address_of(ticket)] = true;
  predecessor = tail;  /* The masked swap. */
  tail = ticket;
  if
  :: predecessor -> send(predecessor, kLink, ticket, kNoKey)
  :: else
  fi
}

#ifdef BROKEN_RESULT_WITHOUT_KEY
#define result_names_key (result_key != kNoKey)
#else
#define result_names_key (result_key == key)
#endif

inline heed_result() {
  if
  :: result_other && result_other != ticket && result_names_key ->
    end_overwritten(ticket);
    goto release
  :: else -> goto write
  fi
}

inline coordinate() {
  atomic {
    if
    :: tail -> send(tail, kExecute, ticket, kNoKey)  /* READ */
    :: else -> heed_result()
    fi
  }
  atomic { await(result_other); heed_result() }
}

inline wait() {
  atomic {
    await(granted || coordinator || result_other);
#ifdef BROKEN_TAIL_LEFT
    keeps_place = !(granted || coordinator || result_other);
#endif
    if
    :: coordinator || !blind -> goto write
    :: else ->
      if
      :: granted && successor && !result_other
      :: else -> heed_result()
      fi
    fi
  }
  coordinate()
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
#ifdef BROKEN_MODIFY_AS_TAIL
        overwrote = true;
#endif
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

inline report_to_coordinator() {
  if
  :: overwrote -> send(coordinator, kResult, ticket, key)
  :: else -> send(coordinator, kResult, ticket, kNoKey)
  fi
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
  granted = 0; successor = 0; coordinator = 0; result_other = 0; result_key = 0;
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
    :: successor && result_other && result_other != ticket ->
      send(successor, kResult, result_other, result_key)
    :: else -> send(successor, kGrant, 0, kNoKey)
    fi;
    leave()
  }
}

active [WRITERS] proctype writer() {
  bit key;
  bool blind, overwrote, granted, keeps_place;
  byte word, predecessor, successor, coordinator;
  byte result_other, result_key;  /* `result_`; there is none while `result_other` is 0. */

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
    :: else -> goto write
    fi
  }
  wait();  /* Goes on to `write`, or to `release` if the call is overwritten. */

write:
  run_attempts();

release:  /* `~Place` */
  atomic {
    await(true);
    if
    :: coordinator -> report_to_coordinator()
    :: else
    fi;
    key = 0; blind = 0; overwrote = 0;
    if
    :: !listening[address_of(ticket)] || keeps_place -> leave()  /* An optimist never queued. */
    :: else
    fi;
    if
    :: coordinator -> coordinator = 0
    :: else -> goto unlock
    fi
  }
  atomic { await(granted || result_other) }

unlock:
  pass_on();

gone:
  skip
}
