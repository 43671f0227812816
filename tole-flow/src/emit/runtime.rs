/// Where a flow can run outside `tole flow run`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Runtime {
    /// Temporal, through its Python SDK.
    Temporal,
    /// DBOS for Python, on PostgreSQL.
    Dbos,
    /// DBOS for TypeScript, on PostgreSQL.
    DbosTs,
    /// Cloudflare Workflows, with an HTTP bridge to tole.
    Cloudflare,
    /// Inngest, through its TypeScript SDK.
    Inngest,
    /// A Python program that needs no tole, and has no record, gate or recovery.
    Python,
}
