/* Names that share the entries of a lock table: kv/lock/directory.cc and lock_client.cc.
 *
 * Clients lock one of two names, in a window of two entries. Each reads an entry's name and word
 * at different moments. A client may stall for longer than a lease at any step, after which another
 * may take its entry over; a stalled holder's lease is then no longer valid. No name may have two
 * valid holders, and a name's tokens must rise.
 *
 * Left out: readers, queues and hand-overs (lock_handover.pml).
 *
 *   check: -DCLIENTS=2 -DTURNS=2
 *   check --full: -DCLIENTS=3 -DTURNS=1
 *
 * BROKEN_NO_NAME_CHECK    A client does not read the name after its CAS.
 * BROKEN_NO_RIVAL_CHECK   A claim does not look for its name in the other entry.
 * BROKEN_NO_FENCE         A takeover does not change the name's word first.
 * BROKEN_OWN_STAMP        A claim goes on from its own entry's stamp.
 */

#ifndef CLIENTS
#define CLIENTS 2
#endif
#ifndef TURNS
#define TURNS 2
#endif

#define NO_NAME 0

byte name[2], changes[2], stamp[2];
bool is_taken[2];
byte newest_token[3];
/* For the check: the name that a valid lease holds through each entry. */
byte held_name[2];

inline rename(to) {
  atomic {
    has_won = changes[entry] == seen_changes;
    if :: has_won -> name[entry] = to; changes[entry]++; seen_changes++ :: else fi
  }
}

/* The word's CAS. The stamp alone tells its values apart. */
inline change_word(next_stamp, takes) {
  atomic {
    has_won = stamp[entry] == seen_stamp;
    if
    :: has_won ->
      stamp[entry] = next_stamp; seen_stamp = stamp[entry];
      is_taken[entry] = takes; held_name[entry] = NO_NAME
    :: else
    fi
  }
}

inline release() { change_word(seen_stamp + 1, false) }

/* A client whose word has been changed by another has seen its lease end. */
inline hold_and_release() {
  atomic {
    if
    :: stamp[entry] == seen_stamp ->
      assert(held_name[1 - entry] != wanted && seen_stamp > newest_token[wanted]);
      held_name[entry] = wanted;
      newest_token[wanted] = seen_stamp
    :: else
    fi
  }
  release()
}

active [CLIENTS] proctype client() {
  byte turns, wanted, entry, seen_name, seen_changes, seen_stamp, highest;
  bool was_taken, has_won;
next_turn:
  atomic { wanted = 0; entry = 0; seen_name = 0; seen_changes = 0; seen_stamp = 0; highest = 0;
           was_taken = false; has_won = false; turns++ }
  if :: turns > TURNS -> goto done :: else fi;
  atomic {
    if :: wanted = 1 :: wanted = 2 fi;
    if :: entry = 0 :: entry = 1 fi;
    seen_name = name[entry]; seen_changes = changes[entry]
  }
  atomic { seen_stamp = stamp[entry]; was_taken = is_taken[entry] }

  if
  :: seen_name == wanted && !was_taken ->
    change_word(seen_stamp + 1, true);
    if :: !has_won -> goto next_turn :: else fi;
#ifndef BROKEN_NO_NAME_CHECK
    if :: name[entry] != wanted -> release(); goto next_turn :: else fi;
#endif
    hold_and_release();
    goto next_turn
  :: else
  fi;

#ifndef BROKEN_NO_FENCE
  if :: was_taken -> rename(seen_name); if :: !has_won -> goto next_turn :: else fi :: else fi;
#endif
  change_word(seen_stamp + 1, true);
  if :: !has_won -> goto next_turn :: else fi;
#ifdef BROKEN_NO_FENCE
  if :: was_taken && seen_name == wanted -> goto verify :: else fi;
#endif
  rename(wanted);
  if
  :: !has_won && !was_taken -> release(); goto next_turn
  :: !has_won && was_taken -> goto next_turn
  :: else
  fi;
verify:
#ifndef BROKEN_NO_RIVAL_CHECK
  if
  :: name[1 - entry] == wanted ->
    rename(NO_NAME);
    if :: has_won -> release() :: else fi;
    goto next_turn
  :: else
  fi;
#endif
#ifdef BROKEN_OWN_STAMP
  highest = seen_stamp;
#else
  highest = (stamp[1 - entry] > seen_stamp -> stamp[1 - entry] : seen_stamp);
#endif
  change_word(highest + 1, true);
  if :: has_won -> hold_and_release() :: else fi;
  goto next_turn;
done:
}
