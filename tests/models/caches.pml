/* What a core may cache of the index across epochs: kv/index/address_cache.cc, and the caches of
 * tables and nodes.
 *
 * A writer overwrites one key. Now and then it freezes the key's slot and replaces the part of the
 * index that contains the slot. Records and parts are reused. A reader caches the addresses of the
 * slot and the record, goes idle between its reads, and reads both in one round trip. The reader
 * must return a value that the key had during the read.
 *
 * The two READs take effect in any order, unless the first is an atomic or is fenced. A freed
 * record keeps its old value, which can mislead the reader. A freed part is overwritten.
 *
 * Left out: how announcements travel, which reclamation.pml covers; here a pin is one step. The
 * index is one pointer, a look-up without the cache is two steps, and there is only one writer.
 *
 * Bounds: two chunks for records, two for parts, WRITES writes and MOVES replacements.
 *
 *   check:
 *   check --full: -DWRITES=6 -DMOVES=4
 *
 * BROKEN_UNORDERED_READS  The two READs are unordered even for an entry of an earlier epoch.
 * BROKEN_KEPT_CACHE       A part is reused without a new generation.
 * BROKEN_LATE_ENTRY       An entry gets the generation at the end of its look-up, not the start.
 */

#ifndef WRITES
#define WRITES 4
#endif
#ifndef MOVES
#define MOVES 2
#endif

#define FROZEN 2 /* Added to a slot's word, which is otherwise the number of a chunk. */
#define NONE 255

byte epoch = 0;
byte generation = 0;
byte announced = NONE; /* The epoch that the reader has announced. */

bit current_part = 0;
byte slot[2] = 0;
byte record[2] = 0;
byte value = 0; /* The key's value. Each write stores a greater value. */

inline await_grace() {
  epoch++;
  (announced >= epoch)
}

active proctype Writer() {
  byte writes = 0;
  byte moves = 0;
  end: do
  :: writes < WRITES ->
    writes++;
    record[1 - slot[current_part]] = writes;
    atomic { slot[current_part] = 1 - slot[current_part]; value = writes };
    await_grace()
  :: moves < MOVES ->
    moves++;
    slot[1 - current_part] = slot[current_part];
    slot[current_part] = slot[current_part] + FROZEN;
    current_part = 1 - current_part;
#ifndef BROKEN_KEPT_CACHE
    generation++;
#endif
    await_grace();
    slot[1 - current_part] = 0
  od
}

active proctype Reader() {
  bit known_part;
  byte known_word = NONE;
  byte known_epoch;
  byte known_generation;
  byte begun_generation;
  byte least;
  byte word;
  byte answer;
  bool is_ordered;

  do
  :: atomic { announced = epoch; begun_generation = generation; least = value; word = NONE };
    if
    :: known_word != NONE && known_generation == begun_generation ->
#ifdef BROKEN_UNORDERED_READS
      is_ordered = false;
#else
      is_ordered = known_epoch != announced;
#endif
      if
      :: word = slot[known_part]; answer = record[known_word]
      :: !is_ordered -> answer = record[known_word]; word = slot[known_part]
      fi
    :: else
    fi;
    if
    :: word == known_word && word != NONE
    :: else ->
      known_part = current_part;
      word = slot[known_part];
      answer = record[word % FROZEN];
      known_word = (word < FROZEN -> word : NONE);
#ifdef BROKEN_LATE_ENTRY
      known_generation = generation
#else
      known_generation = begun_generation
#endif
    fi;
    atomic {
      assert(least <= answer && answer <= value);
      known_epoch = announced;
      announced = NONE
    }
  od
}
