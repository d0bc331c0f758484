export { loadData, type LoadedData } from "./load";
export { clientName, heldOutOf, type Partition, rowsOf, sizeOf } from "./partition";
export { partitions } from "./partitions";
export { definePartition, type PartitionDefinition, type PartitionInput } from "./partitions/define";
export { writePartition } from "./partitions/file";
export { dataSchema, dataSchemaWith, type DataSpec } from "./schema";
export { datasetStatus } from "./sources/named";
export { partitionSummary, type PartitionSummary } from "./summary";
