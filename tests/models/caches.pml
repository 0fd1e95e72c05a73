/* What a core may cache of the index across epochs: kv/index/address_cache.cc, and the caches of
 * tables and nodes.
 *
 * A writer overwrites one key. Now and then it freezes the key's slot and replaces the part of the
 * index that contains the slot. Records and parts are reused. A reader caches the addresses of the
 * slot and the record, and the record's version. It goes idle between its reads, and reads both in
 * one round trip. The reader must return a value that the key had during the read.
 *
 * The two READs take effect in any order. A freed record keeps its old value, which can mislead the
 * reader. A freed part is overwritten.
 *
 * Left out: how announcements travel, which reclamation.pml covers; here a pin is one step. The
 * index is one pointer, a look-up without the cache is two steps, and there is only one writer. A
 * value is its own version.
 *
 * Bounds: two chunks for records, two for parts, WRITES writes and MOVES replacements.
 *
 *   check:
 *   check --full: -DWRITES=9 -DMOVES=4
 *
 * BROKEN_NO_PARITY   A chunk has the same slot word in each of its uses.
 * BROKEN_NO_VERSION  The reader does not check the record's version.
 * BROKEN_KEPT_CACHE  A part is reused without a new generation.
 * BROKEN_LATE_ENTRY  An entry gets the generation at the end of its look-up, not the start.
 */

#ifndef WRITES
#define WRITES 6
#endif
#ifndef MOVES
#define MOVES 2
#endif

/* A slot's word is the number of a chunk, plus these. */
#define PARITY 2
#define FROZEN 4
#define chunk_of(word) ((word) % 2)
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
  byte free = 1; /* The word for the chunk that is free. */
  byte old;
  end: do
  :: writes < WRITES ->
    writes++;
    record[chunk_of(free)] = writes;
    atomic { old = slot[current_part]; slot[current_part] = free; value = writes };
    await_grace();
#ifdef BROKEN_NO_PARITY
    free = old
#else
    free = old ^ PARITY
#endif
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
  byte known_version;
  byte known_generation;
  byte begun_generation;
  byte least;
  byte word;
  byte answer;
  do
  :: atomic { announced = epoch; begun_generation = generation; least = value; word = NONE };
    if
    :: known_word != NONE && known_generation == begun_generation ->
      if
      :: word = slot[known_part]; answer = record[chunk_of(known_word)]
      :: answer = record[chunk_of(known_word)]; word = slot[known_part]
      fi
    :: else
    fi;
    if
#ifdef BROKEN_NO_VERSION
    :: word == known_word && word != NONE
#else
    :: word == known_word && word != NONE && answer == known_version
#endif
    :: else ->
      known_part = current_part;
      word = slot[known_part];
      answer = record[chunk_of(word)];
      known_word = (word < FROZEN -> word : NONE);
      known_version = answer;
#ifdef BROKEN_LATE_ENTRY
      known_generation = generation
#else
      known_generation = begun_generation
#endif
    fi;
    atomic {
      assert(least <= answer && answer <= value);
      announced = NONE
    }
  od
}
