/** A node's inbox and outbox: windows on the double-buffered mailboxes, moved from node to node without allocating. */
import type { Inbox, NeighborMethod, Outbox } from "../algorithms/decentralized/define";
import type { Codec } from "../algorithms/stages/compression";
import { compress } from "../algorithms/stages/feedback";
import { strandCodec } from "../experiment/messages";
import type { NodeMemory, Strand } from "../experiment/node-memory";
import type { World } from "../experiment/world";
import { isLost } from "../network/faults";
import { mixingWeight, type Adjacency, type Graph } from "../network/graph";
import { graphsAt, type Topology } from "../network/topologies";
import { InputError } from "../shared/errors";
import type { Exchange } from "../shared/protocol";
import { stream } from "../shared/random";
import { openTable, type Rows } from "../shared/slabs";
import { addDifferences, sum, type Vector } from "../shared/vectors";

/** One strand's mailboxes, as a thread has opened them. */
export interface Post {
  world: World;
  topology: Topology;
  presence: Int32Array[];
  strand: number;
  exchanges: number;
  edgeWeight: number | undefined;
  vectors: number;
  perNeighbor: boolean;
  edgeStates: number;
  mail: Rows[];
  mailScalars: Rows[];
  edgeState: Rows;
  compression?: { codec: Codec; from: number; feedback: boolean; residuals?: Rows };
}

export function openPost(
  world: World,
  method: NeighborMethod,
  memory: NodeMemory,
  strand: number,
  exchanges: number,
): Post {
  const tables: Strand = memory.strands[strand];
  const compressed = strandCodec(world, strand);
  return {
    world,
    topology: world.topology as Topology,
    presence: memory.presence,
    strand,
    exchanges,
    edgeWeight: (world.settings.algorithm as { edgeWeight?: number }).edgeWeight,
    vectors: method.message?.vectors ?? 1,
    perNeighbor: method.message?.perNeighbor ?? false,
    edgeStates: method.edgeState ?? 0,
    mail: tables.mail.map(openTable),
    mailScalars: tables.mailScalars.map(openTable),
    edgeState: openTable(tables.edgeState),
    compression: compressed && {
      ...compressed,
      feedback: world.settings.compression?.errorFeedback ?? false,
      residuals: tables.residuals.rows > 0 ? openTable(tables.residuals) : undefined,
    },
  };
}

/** One node's edges in one exchange. */
class Edges {
  degree = 0;
  protected node = 0;
  /** Where the node's edges start in `adjacency`. */
  protected first = 0;
  protected readonly graph: Graph;
  protected readonly adjacency: Adjacency;
  protected readonly presence: Int32Array;
  protected readonly mail: Rows;
  protected readonly mailScalars: Rows;

  constructor(
    protected readonly post: Post,
    protected readonly exchange: Exchange,
    direction: "in" | "out",
  ) {
    // Round 0 stands for the exchange before the first, in which nothing arrived.
    const number = Math.max((exchange.round - 1) * post.exchanges + exchange.index, 0);
    this.graph = graphsAt(post.topology, Math.max(exchange.round, 1), number)[post.strand];
    this.adjacency = this.graph[direction];
    this.presence = post.presence[exchange.round % 2];
    this.mail = post.mail[number % 2];
    this.mailScalars = post.mailScalars[number % 2];
  }

  moveTo(node: number): this {
    this.node = node;
    this.first = this.adjacency.offsets[node];
    this.degree = this.adjacency.offsets[node + 1] - this.first;
    return this;
  }

  neighbor(k: number): number {
    return this.adjacency.nodes[this.first + k];
  }

  reachable(k: number): boolean {
    const side = this.presence[this.node];
    return side !== 0 && side === this.presence[this.neighbor(k)];
  }

  /** The row of a message that this node sends to all. */
  protected ownRow(): number {
    if (this.post.perNeighbor)
      throw new InputError("algorithm: a method with `message.perNeighbor` sends with to(k), not toAll().");
    return this.node;
  }
}

export class NodeInbox extends Edges implements Inbox {
  constructor(post: Post, exchange: Exchange) {
    super(post, exchange, "in");
  }

  private senderRow(k: number): number {
    return this.post.perNeighbor ? this.graph.outIndex[this.first + k] : this.neighbor(k);
  }

  arrived(k: number): boolean {
    const { round, index } = this.exchange;
    const { faulty, faults } = this.post.world;
    if (round === 0) return false;
    if (!faulty) return true;
    // An edge of both trees of a double tree carries two messages, each with its own fate.
    return this.reachable(k) && !isLost(faults, round, index, this.neighbor(k), this.node, this.post.strand);
  }

  weight(k: number): number {
    return mixingWeight(this.graph, this.node, this.neighbor(k), this.post.edgeWeight);
  }

  vector(k: number, slot = 0): Vector {
    return this.mail(this.senderRow(k) * this.post.vectors + slot);
  }

  scalar(k: number, index = 0): number {
    return this.mailScalars(this.senderRow(k))[index];
  }

  sent(slot = 0): Vector {
    return this.mail(this.ownRow() * this.post.vectors + slot);
  }

  memory(k: number, slot = 0): Vector {
    return this.post.edgeState((this.first + k) * this.post.edgeStates + slot);
  }

  mix(out: Vector, slot = 0): void {
    this.addDisagreement(out, this.sent(slot), slot);
    // A node knows its own vector exactly. Keeping what compression took from it also keeps the nodes' mean.
    const { residuals, feedback } = this.post.compression ?? {};
    if (residuals && !feedback) sum(out, out, residuals(this.ownRow() * this.post.vectors + slot));
  }

  addDisagreementTo(out: Vector, slot = 0): void {
    this.addDisagreement(out, out, slot);
  }

  private addDisagreement(out: Vector, base: Vector, slot: number): void {
    const weights: number[] = [];
    const vectors: Vector[] = [];
    for (let k = 0; k < this.degree; k++) {
      if (!this.arrived(k)) continue;
      weights.push(this.weight(k));
      vectors.push(this.vector(k, slot));
    }
    addDifferences(out, base, this.sent(slot), weights, vectors);
  }
}

export class NodeOutbox extends Edges implements Outbox {
  private readonly before: NodeInbox;

  constructor(post: Post, exchange: Exchange) {
    super(post, exchange, "out");
    const { round, index } = exchange;
    this.before = new NodeInbox(
      post,
      index > 0 ? { round, index: index - 1 } : { round: round - 1, index: post.exchanges - 1 },
    );
  }

  get previous(): Inbox {
    return this.before.moveTo(this.node);
  }

  /** Compresses what the node has just written. */
  seal(): void {
    const { compression, perNeighbor, vectors, world, strand } = this.post;
    if (compression === undefined) return;
    const { codec, from, feedback, residuals } = compression;
    const { round, index } = this.exchange;
    const [first, count] = perNeighbor ? [this.first, this.degree] : [this.node, 1];
    for (let row = first * vectors; row < (first + count) * vectors; row++) {
      const random = stream(world.settings.seed, "compression", row, round, index, strand);
      compress(codec, this.mail(row).subarray(from), { round, random }, residuals?.(row).subarray(from), feedback);
    }
  }

  private edgeRow(k: number): number {
    if (!this.post.perNeighbor)
      throw new InputError("algorithm: to(k) needs the method to declare `message.perNeighbor`.");
    return this.first + k;
  }

  toAll(slot = 0): Vector {
    return this.mail(this.ownRow() * this.post.vectors + slot);
  }

  scalarsToAll(): Float64Array {
    return this.mailScalars(this.ownRow()) as Float64Array;
  }

  to(k: number, slot = 0): Vector {
    return this.mail(this.edgeRow(k) * this.post.vectors + slot);
  }

  scalarsTo(k: number): Float64Array {
    return this.mailScalars(this.edgeRow(k)) as Float64Array;
  }
}
