#pragma once

// All of Pippin's public interface.

#include <pippin/error.h>
#include <pippin/histogram.h>
#include <pippin/kv/store.h>
#include <pippin/runtime/runtime.h>
#include <pippin/sched/fiber.h>
#include <pippin/sched/time.h>
#include <pippin/size.h>
