use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Output, Permit, Plan, Preview, Risk, Tool, ToolContext, ToolError, ToolSpec};

type Run<A> = dyn Fn(A, &ToolContext<'_>) -> Result<Output, ToolError> + Send + Sync;

/// A tool made from a closure over a typed argument struct, all of whose calls have one tier.
///
/// ```
/// use tole_core::{FnTool, Risk, Session};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum {
///     /// The numbers to add.
///     terms: Vec<i32>,
/// }
///
/// let sum = FnTool::new("sum", "Add numbers", Risk::ReadOnly, |sum: Sum, _| {
///     Ok(sum.terms.iter().sum::<i32>().to_string())
/// });
/// let mut session = Session::builder().tool(sum).create(&tole_core::MemoryStore::new())?;
///
/// assert_eq!(session.call("sum", serde_json::json!({"terms": [2, 3]}), "")?.output, "5");
/// # Ok::<(), tole_core::Error>(())
/// ```
pub struct FnTool<A> {
    spec: ToolSpec,
    risk: Risk,
    run: Box<Run<A>>,
}

impl<A: DeserializeOwned + JsonSchema> FnTool<A> {
    /// The doc comments of `A`'s fields describe the arguments to the model.
    pub fn new<O: Into<Output>>(
        name: impl Into<String>,
        description: impl Into<String>,
        risk: Risk,
        run: impl Fn(A, &ToolContext<'_>) -> Result<O, ToolError> + Send + Sync + 'static,
    ) -> Self {
        // Many servers know neither `$ref` nor `$schema`.
        let settings = SchemaSettings::draft07().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<A>();
        schema.remove("title");
        Self {
            spec: ToolSpec::new(name, description, schema.to_value()),
            risk,
            run: Box::new(move |arguments, context| run(arguments, context).map(Into::into)),
        }
    }
}

impl<A: DeserializeOwned> Tool for FnTool<A> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        self.spec.parse::<A>(arguments)?;
        let reason = format!("every call to {} has this tier", self.spec.name);
        Ok(Plan::new(self.risk, arguments.to_string(), reason)
            .preview(Preview::Text(format!("{arguments:#}"))))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        (self.run)(self.spec.parse(permit.arguments())?, context)
    }
}
