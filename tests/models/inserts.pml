/* Racing writes to an absent key: `find`, `link` and `clear_rivals` of kv/index/hash_index.cc.
 *
 * Clients insert, erase and get one key. A neighbor with the same fingerprint starts in the lowest
 * of the key's slots and is erased at any time, so that racing clients see different vacancies. The
 * slots are read one word at a time, in any order. The answers must be linearizable, the key must
 * never have two committed slots, and no tentative slot (`claim` here) may be left behind.
 *
 * Left out: overwrites and batches (absorption.pml), the reuse of records (reclamation.pml), and
 * lost connections. A record never changes, so its READ is merged with the next step. A client
 * takes any slot that it saw empty, which covers every choice of `Buckets::vacancy`. Clients can
 * remove each other's tentative slots forever; random pauses end that in the code, and nothing here
 * does.
 *
 * Bounds: CLIENTS calls, of which the first inserts and the rest are of any kind, and SLOTS slots.
 * Retries are not bounded. A client yields to a rival in a lower slot once, rather than three
 * times.
 *
 *   check:
 *   check --full: -DCLIENTS=3 -DSLOTS=2
 *
 * BROKEN_LOWEST_SURVIVES    A client ignores higher tentative slots, trusting their withdrawal.
 * BROKEN_READ_BEFORE_CLAIM  The READs of the buckets overtake the CAS that takes a slot.
 * BROKEN_BLIND_CONFIRM      A WRITE confirms a tentative slot, which a rival may have removed.
 * BROKEN_CLAIM_IS_PRESENT   `find` takes a tentative slot for a committed one.
 */

#ifndef CLIENTS
#define CLIENTS 2
#endif
#ifndef SLOTS
#define SLOTS 3
#endif

#define CALLS CLIENTS
#include "linearizability.inc"

#define kKey 1  /* The key that starts absent. */
#define kPoliteTries 1

/* The memory node. A slot word is the number of the call that wrote the record, and a state. */
#define kTentative 16
#define kNeighbour kFirstValue
#define kRetiredClaim (kTentative + 15)  /* See `retire`. */
#define has_key(word) (word && word != kNeighbour)
#define is_committed(word) (word < kTentative)
byte slot[3] = { kNeighbour, 0, 0 };

/* Each client's `Buckets`. */
byte copies[CLIENTS * SLOTS];
hidden byte committed;

#define me (_pid + 1)
#define claim (me + kTentative)
#define word_at(position) copies[_pid * SLOTS + position]

inline check_index() {
  d_step {
    committed = kAbsent;
    for (each : 0 .. SLOTS - 1) {
      if
      :: has_key(slot[each]) && is_committed(slot[each]) ->
        assert(committed == kAbsent);
        committed = slot[each]
      :: else
      fi
    }
    assert(committed == truth[kKey])
  }
}

#define read_word(position)                      \
  d_step {                                       \
    unread & 1 << position;                      \
    unread = unread & ~(1 << position);          \
    word_at(position) = slot[position]           \
  }

inline read_buckets() {
  unread = (1 << SLOTS) - 1;
  do
  :: read_word(0)
  :: read_word(1)
  :: read_word(2)
  :: !unread -> break
  od
}

inline forget_buckets() {
  d_step {
    for (each : 0 .. SLOTS - 1) { word_at(each) = 0 }
    position = 0
  }
}

/* In the code, a client's next tentative word has another address. The model reuses the word, so
 * it changes the copies that clients have read of the old word instead. */
inline retire() {
  d_step {
    for (each : 0 .. CLIENTS * SLOTS - 1) {
      copies[each] = (copies[each] == claim -> kRetiredClaim : copies[each])
    }
    skip
  }
}

#ifdef BROKEN_CLAIM_IS_PRESENT
#define is_hit(word) has_key(word)
#else
#define is_hit(word) (has_key(word) && is_committed(word))
#endif

/* Leaves the key's word in `word`, or 0, and its slot or a vacancy in `probe`. */
inline find() {
  read_buckets();
  atomic {
    do
    :: position < SLOTS && !is_hit(word_at(position)) -> position++
    :: else -> break
    od;
    if
    :: position < SLOTS -> probe = position; word = word_at(position) % kTentative
    :: position == SLOTS && is(me, kInsert) ->
      if
      :: !word_at(0) -> probe = 0
      :: !word_at(1) -> probe = 1
      :: SLOTS > 2 && !word_at(SLOTS - 1) -> probe = 2
      :: else -> end(me); forget_buckets(); goto done  /* `Errc::kFull` */
      fi
    :: else
    fi;
    forget_buckets()
  }
}

#define rival word_at(position)

inline clear_rivals() {
  do
  :: atomic {
      position < SLOTS;
      if
      :: position == probe || !has_key(rival)
      :: else ->
        if
        :: is_committed(rival) || (position < probe && failures < kPoliteTries) -> goto withdraw
        :: else ->
#ifndef BROKEN_LOWEST_SURVIVES
          if  /* CAS */
          :: slot[position] == rival || !slot[position] -> slot[position] = 0
          :: else -> goto withdraw
          fi
#else
          if
          :: position < probe -> goto withdraw
          :: else
          fi
#endif
        fi
      fi;
      rival = 0;
      position++
    }
  :: position == SLOTS -> break
  od
}

#ifdef BROKEN_BLIND_CONFIRM
#define claim_stands true
#else
#define claim_stands (slot[probe] == claim)
#endif

inline link() {
#ifdef BROKEN_READ_BEFORE_CLAIM
  read_buckets();
#endif
  atomic {
    if
    :: !slot[probe] -> slot[probe] = claim  /* CAS */
    :: else -> goto lose
    fi
  }
#ifndef BROKEN_READ_BEFORE_CLAIM
  read_buckets();
#endif
  clear_rivals();
  atomic {
    if
    :: claim_stands -> slot[probe] = me; take_effect(me); check_index(); goto done  /* CAS */
    :: else -> retire(); goto lose
    fi
  }
withdraw:
  atomic {
    slot[probe] = (slot[probe] == claim -> 0 : slot[probe]);  /* CAS */
    retire();
    goto lose
  }
}

inline erase() {
  atomic {
    if
    :: slot[probe] == word -> slot[probe] = 0; take_effect(me); check_index(); goto done  /* CAS */
    :: slot[probe] != word && is_hit(slot[probe]) -> word = slot[probe]; goto decide
    :: else -> goto lose
    fi
  }
}

active [CLIENTS] proctype client() {
  byte unread, position, probe, word, failures;

  atomic {
    if
    :: begin(me, kInsert, kKey)
    :: me > 1 -> begin(me, kErase, kKey)
    :: me > 1 -> begin(me, kGet, kKey)
    fi
  }

look_up:
  find();

decide:
  atomic {
    call[me].answer = answer_to(me, word);
    if
    :: !succeeds(me, word) -> end_unchanged(me, word); goto done
    :: else
    fi
  }
  if
  :: word -> erase()
  :: else -> link()
  fi;

lose:
  atomic {
    failures = (failures < kPoliteTries -> failures + 1 : failures);
    forget_buckets();
    probe = 0;
    word = 0;
    goto look_up
  }

done:
  atomic {
    assert(slot[0] != claim && slot[1] != claim && slot[2] != claim);
    forget_buckets();
    probe = 0; word = 0; failures = 0
  }
}

active proctype erase_neighbour() {
  slot[0] = 0
}
