// Stands in for Node under qemu-user. A call arrives on stdin as 32-bit words: the number of arrays, then for each
// its type, its length and its bytes, the code first. The reply is the result, then the buffers' bytes.
#include <stdio.h>
#include <stdlib.h>

#include "call.h"
#include "names.h"

static size_t bytes_of(Buffer buffer) { return buffer.length * (buffer.type == BYTES ? 1 : 4); }

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "--names") == 0) {
#define PRINT(name) puts(#name);
    EACH_KERNEL(PRINT)
    return 0;
  }
  uint32_t count;
  if (fread(&count, 4, 1, stdin) != 1) return 1;
  Buffer arrays[count];
  for (uint32_t i = 0, header[2]; i < count; i++) {
    if (fread(header, 4, 2, stdin) != 2) return 1;
    arrays[i] = (Buffer){.type = header[0], .length = header[1]};
    arrays[i].data = malloc(bytes_of(arrays[i]));
    if (fread(arrays[i].data, 1, bytes_of(arrays[i]), stdin) != bytes_of(arrays[i])) return 1;
  }
  Call call = {.code = arrays[0].data, .words = arrays[0].length, .buffers = arrays + 1, .buffer_count = count - 1};
  run_neon(&call);
  fwrite(&call.result, sizeof call.result, 1, stdout);
  for (uint32_t i = 1; i < count; i++) fwrite(arrays[i].data, 1, bytes_of(arrays[i]), stdout);
  return call.refused;
}
