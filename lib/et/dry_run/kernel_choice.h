#pragma once

namespace et::dry_run {

// Whether PyTorch is to be told now that it has cuDNN. Recurrent layers are not told, since they
// would call into it with no operator in between.
bool IsCudnnShown();

}  // namespace et::dry_run
