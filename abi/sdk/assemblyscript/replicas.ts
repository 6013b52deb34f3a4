import * as raw from "./raw";
import { Aggregation, Handle } from "./raw";
import { Tensor, handlesOf, tensorsOf } from "./tensor";
import { Variable } from "./variable";

export function replicaCount(): i32 { return raw.replicaCount(); }

/** This replica's number, from 0, as an int32 scalar. */
export function replicaId(): Tensor { return new Tensor(raw.replicaId()); }

/** The number of the batch's rows on this replica, as an int32 scalar. */
export function localRows(): Tensor { return new Tensor(raw.localRows()); }

/** The number of the batch's rows on all replicas, as an int32 scalar. */
export function globalRows(): Tensor { return new Tensor(raw.globalRows()); }

export function inCrossReplicaContext(): bool { return raw.inCrossReplicaContext() != 0; }

/** Enters the cross-replica context, where the carried per-replica values can be reduced. */
export function mergeCall(carried: Tensor[] = []): void { raw.mergeCall(handlesOf(carried)); }

/** Leaves the cross-replica context. Of the tensors made in it, only results stay valid. */
export function mergeReturn(results: Tensor[] = []): void { raw.mergeReturn(handlesOf(results)); }

/** Combines a value over the replicas, for the variable destination if there is one. Cross-replica context. */
export function reduce(how: Aggregation, value: Tensor, destination: Variable | null = null): Tensor {
  return new Tensor(raw.reduce(how, value.handle, destination ? destination.handle : 0));
}

/** Reduces several values in one collective. Cross-replica context. */
export function batchReduce(how: Aggregation, values: Tensor[], destinations: Variable[] = []): Tensor[] {
  const handles = handlesOf(values);
  raw.batchReduce(how, handles, destinations.map<Handle>((v: Variable): Handle => v.handle));
  return tensorsOf(handles);
}

/** Gives every replica the first one's value. Cross-replica context. */
export function broadcast(value: Tensor, destination: Variable | null = null): Tensor {
  return new Tensor(raw.broadcast(value.handle, destination ? destination.handle : 0));
}

/** Combines values over the replicas in one collective, with a gradient. Replica context. */
export function allReduce(how: Aggregation, values: Tensor[]): Tensor[] {
  const handles = handlesOf(values);
  raw.allReduce(how, handles);
  return tensorsOf(handles);
}
