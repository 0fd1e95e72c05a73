/* Epoch-based reclamation: kv/heap/epochs.cc, kv/heap/reclaimer.cc and `Pin`.
 *
 * On each of two cores, fibers read and overwrite one key, and a reclaimer
 * announces its epoch, does its rounds and withdraws. No fiber may read a record that has been
 * freed since the fiber found the address, and no CAS may succeed because an address was reused
 * (ABA). No fiber may be left waiting, for an announcement or for memory, while the reclaimers
 * sleep.
 *
 * A WRITE that a READ follows is a step of its own, just before that READ. A WRITE without a READ
 * may land at any later time. A freed chunk is overwritten at once, as the writer of any other key
 * might do, and goes to any core, as after a collection. A writer gets its chunk before it pins.
 *
 * Left out: dead clients, stopping, collections, and time. A reclaimer may go idle after any round
 * that leaves nothing pinned or retired. The model does not check that a reclaimer which goes on
 * with its rounds eventually frees every chunk.
 *
 * Bounds: FIBERS fibers, dealt out to the cores in turn, make any number of reads; those on the
 * first WRITING_CORES make WRITES writes in all. There are CHUNKS chunks, and COHORTS cohorts on
 * each core, rather than 16.
 *
 *   check:
 *   check: -DCHUNKS=2 -DWRITES=3
 *   check --full: -DWRITING_CORES=2
 *   check --full: -DFIBERS=3 -DCHUNKS=2
 *
 * BROKEN_EARLY_REUSE          A chunk is freed while an announcement is still one epoch behind.
 * BROKEN_UNSEEN_ANNOUNCEMENT  Fibers pin before the announcement is known to be visible.
 * BROKEN_LATE_WITHDRAWAL      No READ follows a withdrawal, so it may undo the next announcement.
 * BROKEN_NEWEST_ANNOUNCED     A core announces its newest epoch, though an older one is pinned.
 * BROKEN_LATE_SEAL            A limbo batch includes chunks retired while the epoch was moving.
 */

#if defined(BROKEN_UNSEEN_ANNOUNCEMENT) || defined(BROKEN_LATE_WITHDRAWAL)
#define HAS_LONE_WRITES
#define WRITES 1
#endif

#ifndef FIBERS
#define FIBERS 2
#endif
#ifndef WRITING_CORES
#define WRITING_CORES 1
#endif
#ifndef WRITES
#define WRITES 2
#endif
#ifndef CHUNKS
#define CHUNKS 3
#endif
#ifndef COHORTS
#define COHORTS 2
#endif

#define kCores 2
#define kNone 255

/* The memory node. */
byte epoch;
byte clients_seen;
byte announcements[kCores] = kNone;
byte slot;                          /* A chunk. */
byte version[3] = { 1, 0, 0 };      /* Of each chunk's record; 0 once it is free. */

/* The heaps. A set of chunks is a bit mask. */
byte free_chunks = (1 << CHUNKS) - 2;
byte next_version = 2;
byte writes;
byte sealed_in[CHUNKS];             /* The epoch of a retired chunk's `LimboBatch`, or 0. */

typedef Core {
  byte cohort_epoch[COHORTS];       /* From the oldest cohort in use to the newest. */
  byte cohorts;                     /* How many are in use; 0 while there is no announcement. */
  byte retired;
  bool awaiting_keeper
};
Core cores[kCores];

/* The epoch of the cohort that each fiber has joined. A cohort is empty if no pin has its epoch. */
byte pin[4] = kNone;
hidden byte each;

#define core (_pid % kCores)
#define own cores[core]
#define oldest_epoch own.cohort_epoch[0]
#define newest_epoch own.cohort_epoch[own.cohorts - 1]
#define is_pinned(e) (pin[core] == e || pin[core + kCores] == e)
#define none_is_pinned (pin[core] == kNone && pin[core + kCores] == kNone)

#ifdef HAS_LONE_WRITES
chan lone_writes = [1] of { byte, byte };
#endif

/* Epochs. */

inline open_cohort() {
  own.cohort_epoch[own.cohorts] = latest;
  own.cohorts++
}

inline announce() {
#ifdef BROKEN_UNSEEN_ANNOUNCEMENT
  lone_writes ! core, latest;
#else
  announcements[core] = latest;  /* WRITE */
#endif
  latest = epoch;                /* READ */
  d_step { open_cohort(); own.awaiting_keeper = false }
}

/* The caller has already removed the cohorts. */
inline withdraw() {
#ifdef BROKEN_LATE_WITHDRAWAL
  lone_writes ! core, kNone
#else
  announcements[core] = kNone;  /* WRITE */
  latest = epoch                /* READ */
#endif
}

inline catch_up(advance) {
  if
  :: advance -> d_step { epoch++; latest = epoch }; seen = clients_seen  /* FAA, READ */
  :: !advance -> latest = epoch; seen = clients_seen                     /* Two READs... */
  :: !advance -> seen = clients_seen; latest = epoch                     /* ...in any order. */
  fi
}

inline drop_empty_cohorts() {
  do
#ifdef BROKEN_NEWEST_ANNOUNCED
  :: own.cohorts > 1 ->
#else
  :: own.cohorts > 1 && !is_pinned(oldest_epoch) ->
#endif
    own.cohorts--;
    for (each : 1 .. own.cohorts) { own.cohort_epoch[each - 1] = own.cohort_epoch[each] }
    own.cohort_epoch[own.cohorts] = 0
  :: else -> break
  od
}

#define other_announcement announcements[1 - core]

inline exchange_announcements() {
  announcements[core] = least;  /* WRITE */
  d_step {                      /* READ, of the first `seen` words. */
    least = (1 - core < seen && other_announcement < least -> other_announcement : least);
    seen = 0
  }
}

/* The reclaimer. */

#ifdef BROKEN_EARLY_REUSE
#define is_safe(chunk) (sealed_in[chunk] <= least + 1)
#else
#define is_safe(chunk) (sealed_in[chunk] <= least)
#endif

#define is_retired(chunk) (own.retired & 1 << chunk)

inline count_new() {
  for (each : 0 .. CHUNKS - 1) { fresh = fresh | (is_retired(each) && !sealed_in[each]) << each }
}

inline reclaim() {
  d_step { count_new(); skip }
  catch_up(fresh);
  d_step {
    if
    :: latest != newest_epoch && own.cohorts < COHORTS -> open_cohort()
    :: else
    fi;
#ifdef BROKEN_LATE_SEAL
    if
    :: fresh -> count_new()
    :: else
    fi;
#endif
    for (each : 0 .. CHUNKS - 1) {
      sealed_in[each] = (fresh & 1 << each -> latest : sealed_in[each])
    }
    fresh = 0;
    drop_empty_cohorts();
    least = oldest_epoch
  }
  exchange_announcements();
  d_step {
    for (each : 0 .. CHUNKS - 1) {
      if
      :: is_retired(each) && sealed_in[each] && is_safe(each) ->
        own.retired = own.retired & ~(1 << each);
        sealed_in[each] = 0;
        free_chunks = free_chunks | 1 << each;
        version[each] = 0
      :: else
      fi
    }
    least = 0
  }
}

active [kCores] proctype reclaimer() {
  byte latest, seen, least, fresh;

  clients_seen = (clients_seen > core -> clients_seen : core + 1);  /* The CAS that wins. */
end_idle:
  do
  :: own.awaiting_keeper ->
    announce();
    do
    :: reclaim();
      if
      :: atomic {
          none_is_pinned && !own.retired;
          d_step {
            for (each : 0 .. COHORTS - 1) { own.cohort_epoch[each] = 0 }
            own.cohorts = 0
          }
          skip;
          break
        }
      :: true
      fi
    od;
    withdraw()
  od
}

/* Fibers. */

#define own_pin pin[_pid - kCores]

inline take_pin() {
  do
  :: d_step { own.cohorts; own_pin = newest_epoch }; break
  :: d_step { !own.cohorts && !own.awaiting_keeper; own.awaiting_keeper = true }
  od
}

/* Reads the slot. `meant` notes which record the word points to, for the assertions only. */
inline take_word() {
  word = slot;
  meant = version[slot]
}

inline read_record() { assert(version[word] == meant) }

inline let_go() { own_pin = kNone; word = 0; meant = 0 }

#define lowest_free (free_chunks & 1 -> 0 : (free_chunks & 2 -> 1 : 2))

inline allocate() {
  draft = lowest_free;
  free_chunks = free_chunks & ~(1 << draft);
  version[draft] = next_version;
  next_version++
}

active [FIBERS] proctype fiber() {
  byte word, meant, draft;

end_between_calls:
  do
  :: true ->  /* `Backend::get` */
    take_pin();
    atomic { take_word() }  /* READ */
    d_step { read_record(); let_go() }
  :: d_step { core < WRITING_CORES && writes < WRITES; writes++ }  /* A put. */
    d_step { free_chunks; allocate() }
look_up:
    take_pin();
    atomic { take_word() }  /* READ */
replace:
    read_record();
    atomic {
      if  /* CAS */
      :: slot == word ->
        assert(version[word] == meant);
        slot = draft;
        draft = 0
      :: slot != word -> take_word(); goto replace  /* `read_winner` */
      :: slot != word -> let_go(); goto look_up     /* The pin is stale. */
      fi
    }
    atomic { own.retired = own.retired | 1 << word; let_go() }
  od
}

#ifdef HAS_LONE_WRITES
active proctype nic() {
  byte whose, announcement;
end_quiet:
  do
  :: d_step { lone_writes ? whose, announcement; announcements[whose] = announcement }
  od
}
#endif
