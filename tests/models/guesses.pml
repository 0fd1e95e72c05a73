/* Overwrites without a look-up: AddressCache::guess, and Attempt::run in kv/sync/attempt.cc.
 *
 * Two keys with the same fingerprint take turns in one slot of the hash index. One client puts and
 * erases them in the ordinary way. Another remembers the slot's word for key 0, goes idle for any
 * number of epochs, and then puts that key by a CAS against the word. Its put must replace no other
 * key's record, and must take effect.
 *
 * Left out: grace periods, so any chunk that the slot does not point to may be reused, with either
 * parity; new generations, which only make the client forget; and tentative slots (inserts.pml).
 *
 * Bounds: two words for the ordinary client's records, and STEPS of its operations.
 *
 *   check:
 *
 * BROKEN_NO_MARK         An insert does not mark a slot that has held a key before.
 * BROKEN_MARK_DROPPED    An overwrite does not keep that mark.
 * BROKEN_MARKED_GUESS    The client guesses at a slot that has the mark.
 * BROKEN_ABSORBED_GUESS  A guess that loses to a blind overwrite of the key counts as done.
 */

#define STEPS 6

/* The slot's word: never used, emptied, or a chunk from 2 to 4. REUSED may be added to a chunk. */
#define UNUSED 0
#define EMPTIED 1
#define GUESSERS 4
#define REUSED 8
#define has_key(word) (word > EMPTIED)

byte slot = UNUSED;
bit key;           /* Of the record that the slot points to. */
bool is_blind;     /* Whether that record was a blind overwrite. */
bool was_written;  /* Whether key 0 has been written since the guesser's put began. */

active proctype Ordinary() {
  byte steps;
  byte chunk;
  end: do
  :: atomic {
      steps < STEPS ->
      steps++;
      if :: slot % REUSED != 2 -> chunk = 2 :: slot % REUSED != 3 -> chunk = 3 fi;
      if
      :: has_key(slot) -> slot = EMPTIED
      :: has_key(slot) ->
#ifdef BROKEN_MARK_DROPPED
        slot = chunk;
#else
        slot = chunk + (slot & REUSED);
#endif
        is_blind = true;
        was_written = was_written || key == 0
      :: !has_key(slot) ->
#ifdef BROKEN_NO_MARK
        slot = chunk;
#else
        slot = chunk + (slot == EMPTIED -> REUSED : 0);
#endif
        is_blind = false;
        if :: key = 0 :: key = 1 fi
      fi
    }
  od
}

active proctype Guesser() {
  byte known;
  end: atomic { has_key(slot) && key == 0 -> known = slot };
#ifndef BROKEN_MARKED_GUESS
  end_marked: (known & REUSED) == 0;
#endif
  was_written = false;
  atomic {
    if
    :: slot == known -> assert(key == 0); slot = GUESSERS + (slot & REUSED)
#ifdef BROKEN_ABSORBED_GUESS
    :: slot != known && has_key(slot) && key == 0 && is_blind -> assert(was_written)
#endif
    :: else /* The client goes on in the ordinary way. */
    fi
  }
}
