#include "replay_program.h"

int main(int argc, char** argv) { return et::RunReplayProgram(et::Front::kCommReplay, argc, argv); }
