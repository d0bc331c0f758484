/** What code that reads a run's inputs may tell the run. */
export interface LoadContext {
  seed: number;
  signal?: AbortSignal;
  /** Something the user should know, which does not stop the run. */
  warn(message: string): void;
  /** Records an input's SHA-256, so that `resume` and `verify` notice a change. `name` is its path or data-set name. */
  checksum(name: string, sha256: string): void;
  download(progress: { name: string; bytes: number; totalBytes?: number }): void;
}
