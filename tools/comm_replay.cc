#include "replay_program.h"

int main(int argc, char** argv) {
  return et::RunReplayProgram("comm_replay", {argv + 1, argv + argc});
}
