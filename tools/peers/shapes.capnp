# The messages of apps/bench/shapes.h.
@0xd1b6a3c94f27e851;
using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("cap");

struct Text { text @0 :Data; }

struct Tree { id @0 :UInt32; label @1 :Data; left @2 :Tree; right @3 :Tree; }

struct Mixed {
  id @0 :UInt64; created @1 :UInt64; balance @2 :Int64;
  region @3 :UInt32; flags @4 :UInt32; visits @5 :UInt32; offset @6 :Int32;
  port @7 :UInt16; year @8 :UInt16; level @9 :UInt8; kind @10 :UInt8;
  active @11 :Bool; verified @12 :Bool;
  latitude @13 :Float64; longitude @14 :Float64; score @15 :Float32;
  name @16 :Data; email @17 :Data; city @18 :Data; tag @19 :Data;
}

struct Pair { key @0 :Data; value @1 :Data; }

struct Pairs { pairs @0 :List(Pair); }

interface Mirror { echo @0 (text :Data) -> (text :Data); }
