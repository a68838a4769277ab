#ifndef ET_TESTING_TRACE_BUILDER_H_
#define ET_TESTING_TRACE_BUILDER_H_

// Tests include the builder by this name. The driver writes a trace with it too.
#include "et/driver/trace_builder.h"  // IWYU pragma: export

#endif  // ET_TESTING_TRACE_BUILDER_H_
