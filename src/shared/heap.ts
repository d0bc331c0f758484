/** A priority queue in a plain array, so that a checkpoint can hold it as it is. */

export interface Timed {
  time: number;
  /** Breaks ties, so that equal times never reorder. */
  order: number;
}

export const isBefore = (a: Timed, b: Timed): boolean => a.time < b.time || (a.time === b.time && a.order < b.order);

export function push<T extends Timed>(heap: T[], item: T): void {
  let at = heap.length;
  for (; at > 0 && isBefore(item, heap[(at - 1) >> 1]); at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
  heap[at] = item;
}

/** Removes `heap[0]`, which must exist. */
export function pop<T extends Timed>(heap: T[]): T {
  const [first, last] = [heap[0], heap.pop() as T];
  let at = 0;
  for (let child = 1; child < heap.length; child = 2 * at + 1) {
    if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
    if (!isBefore(heap[child], last)) break;
    heap[at] = heap[child];
    at = child;
  }
  if (heap.length > 0) heap[at] = last;
  return first;
}
