import type { components } from "./schema";

type Schemas = components["schemas"];

export type Overview = Schemas["Overview"];
export type Run = Schemas["RunDetail"];
export type Job = Schemas["JobRow"];
export type JobDetail = Schemas["JobDetail"];
export type Config = Schemas["Standing"];
export type Analysis = Schemas["Analysis"];
export type Difference = Schemas["Difference"];
export type ConfigDifferences = Schemas["ConfigDifferences"];
export type SideBySide = Schemas["SideBySide"];
export type Member = Schemas["Member"];
export type Line = Schemas["Line"];
export type LegendLines = Schemas["Legend"];
export type CellRows = Schemas["CellRows"];
export type Logged = Schemas["Logged"];
export type Summary = Schemas["Summary"];
export type AlgorithmPair = Schemas["AlgorithmPair"];
export type Spread = Schemas["Spread"];
export type Curves = Schemas["Curves"];
export type CurveQuery = Schemas["CurveQuery"];
export type Series = Schemas["Series"];
export type SplitReport = Schemas["SplitReport"];
export type Params = Record<string, unknown>;
export type Metric = Spread["mean"];
