// Included by ProcessGroupGloo.hpp. All that it needs is in gloo/context.h.
