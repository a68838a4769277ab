// An empty stub that ProcessGroupGloo.hpp includes. The declarations are in gloo/context.h.
