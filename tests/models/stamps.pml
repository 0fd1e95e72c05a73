/* Reading several keys at one moment while transactions write them: kv/txn/commit_stamps.h and
 * kv/store/consistent_read.cc.
 *
 * One transaction writes both keys. Another reads the first key and writes the second. Each may
 * skip its stamp. A third client puts the first key without a transaction. The reader knows an
 * earlier version of each key, advances the counter, and then finds each key's version. If it
 * succeeds, the versions are those that the serial order has at that moment.
 *
 * Left out: absent keys (absence.pml), and the reader's wait for only the first holder.
 *
 *   check:
 *
 * BROKEN_STAMP_BEFORE_HOLD      A writer reads the counter before it holds its keys.
 * BROKEN_STAMP_AFTER_VALIDATION A writer reads the counter after it has validated.
 * BROKEN_NO_WAIT                The reader takes what is beneath a lock.
 * BROKEN_TRUSTS_UNSTAMPED       The reader takes a version without an entry for an earlier one.
 */

/* Each write has its own version: 1 and 2 by the first transaction, 3 by the second, 4 by the put. */
#define VERSIONS 5
#define NONE 255

byte version[2], counter;
bool is_held[2];
byte stamp_of[VERSIONS] = NONE, previous_of[VERSIONS];

/* For the check: the serial order's versions at the moment, and what the second transaction read. */
byte at_moment[2], read_by_second = NONE;

inline hold(key) { atomic { !is_held[key] -> is_held[key] = true } }

inline draw() { atomic { stamp = counter; is_early = counter == 0 } }

inline commit(key, next) {
  atomic {
    if :: is_stamped -> stamp_of[next] = stamp; previous_of[next] = version[key] :: else fi;
    version[key] = next;
    if :: is_early -> at_moment[key] = next :: else fi;
    is_held[key] = false
  }
}

active proctype first() {
  byte stamp;
  bool is_early, is_stamped;
  if :: is_stamped = true :: skip fi;
#ifdef BROKEN_STAMP_BEFORE_HOLD
  draw();
#endif
  hold(0);
  hold(1);
#ifndef BROKEN_STAMP_BEFORE_HOLD
  draw();
#endif
  commit(0, 1);
  commit(1, 2)
}

active proctype second() {
  byte stamp, seen;
  bool is_early, is_stamped, is_valid;
  if :: is_stamped = true :: skip fi;
  atomic { !is_held[0] -> seen = version[0] }
  hold(1);
#ifndef BROKEN_STAMP_AFTER_VALIDATION
  draw();
#endif
  is_valid = !is_held[0] && version[0] == seen;
#ifdef BROKEN_STAMP_AFTER_VALIDATION
  draw();
#endif
  if
  :: is_valid -> atomic { read_by_second = seen; commit(1, 3) }
  :: else -> is_held[1] = false
  fi
}

active proctype putter() {
  atomic { !is_held[0] -> version[0] = 4; if :: counter == 0 -> at_moment[0] = 4 :: else fi }
}

inline find(key) {
#ifdef BROKEN_NO_WAIT
  found[key] = version[key];
#else
  atomic { !is_held[key] -> found[key] = version[key] }
#endif
  do
  :: found[key] == known[key] -> break
  :: else ->
    if
    :: stamp_of[found[key]] == NONE ->
#ifndef BROKEN_TRUSTS_UNSTAMPED
      has_failed = true;
#endif
      break
    :: stamp_of[found[key]] == 0 -> break
    :: else -> found[key] = previous_of[found[key]]
    fi
  od
}

active proctype reader() {
  byte known[2], found[2];
  bool has_failed;
  known[0] = version[0];
  known[1] = version[1];
  counter++;
  find(0);
  find(1);
  timeout;
  assert(has_failed || (found[0] == at_moment[0] && found[1] == at_moment[1]));
  /* A reader that comes before the second transaction has not seen a write that comes after it. */
  assert(has_failed || read_by_second != 0 || found[1] == 3 || found[1] == 2 || found[0] == 0)
}
