/* What a map must answer, and the proof that a model's answers are linearizable.
 *
 * `truth` is the map as a single thread would have it. Each call must end in one of three ways,
 * and each way names a moment between its beginning and its end at which it takes effect:
 *
 *   take_effect       now, at a CAS that wins;
 *   end_unchanged     when the key held the value from which the call was answered;
 *   end_overwritten   just before a write that ignored the value it replaced.
 *
 * The first alone changes `truth`, and the models assert that the index agrees with it after every
 * commit. So any number of readers can be added to a history without breaking its order.
 *
 * Calls are numbered from 1 to CALLS, which the model defines. A call writes its own number, so
 * values never recur. A `modify` always writes, and answers with the value that it found.
 */

#define kAbsent 0
#define kFirstValue 9  /* Above the number of any call. */

mtype = { kGet, kPut, kUpdate, kInsert, kErase, kModify };

typedef Call {
  mtype operation;   /* 0 unless it is running. */
  bit key;
  bool overwritten;  /* Whether a write that ignores the value has replaced one since it began. */
  byte answer;
  short seen         /* The set of `view`s that its key has offered since it began. */
};

Call call[CALLS + 1];
byte truth[2] = { kFirstValue, kAbsent };
hidden byte each;

#define is(c, kind) (call[c].operation == kind)
#define is_blind(c) (is(c, kPut) || is(c, kUpdate))

/* Only a `get` needs to tell the values of a present key apart. */
#define view(c, value) (1 << (is(c, kGet) -> value : value != kAbsent))

#define succeeds(c, value) \
  (is(c, kPut) || is(c, kModify) || (!is(c, kGet) && is(c, kInsert) == (value == kAbsent)))
#define answer_to(c, value) (is(c, kGet) || is(c, kModify) -> value : succeeds(c, value))
#define value_after(c, value) (succeeds(c, value) -> (is(c, kErase) -> kAbsent : c) : value)

inline begin(c, new_operation, new_key) {
  call[c].operation = new_operation;
  call[c].key = new_key;
  call[c].seen = view(c, truth[call[c].key])
}

inline end(c) {
  call[c].operation = 0;
  call[c].key = 0;
  call[c].overwritten = false;
  call[c].answer = 0;
  call[c].seen = 0
}

inline take_effect(c) {
  d_step {
    assert(call[c].operation != 0 && call[c].answer == answer_to(c, truth[call[c].key]));
    for (each : 1 .. CALLS) {
      if
      :: call[each].operation != 0 && call[each].key == call[c].key ->
        call[each].seen = call[each].seen | view(each, value_after(c, truth[call[c].key]));
        call[each].overwritten = call[each].overwritten ||
            (is_blind(each) && truth[call[c].key] != kAbsent && (is_blind(c) || is(c, kErase)))
      :: else
      fi
    }
    truth[call[c].key] = value_after(c, truth[call[c].key]);
    end(c)
  }
}

/* For a call that is answered by itself, from `value`. */
inline end_unchanged(c, value) {
  d_step {
    assert(call[c].seen & view(c, value));
    assert(call[c].answer == answer_to(c, value) && value_after(c, value) == value);
    end(c)
  }
}

inline end_overwritten(c) {
  d_step {
    assert(is_blind(c) && call[c].overwritten);
    end(c)
  }
}
