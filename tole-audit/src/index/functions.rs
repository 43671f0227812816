//! Functions that people expect of SQL, and that the bundled SQLite lacks.

use regex::Regex;
use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, FunctionFlags},
    types::ValueRef,
};

type OfOne = fn(f64) -> f64;

const OF_ONE_NUMBER: [(&str, OfOne); 6] = [
    ("sqrt", f64::sqrt),
    ("ln", f64::ln),
    ("log10", f64::log10),
    ("exp", f64::exp),
    ("floor", f64::floor),
    ("ceil", f64::ceil),
];

pub(super) fn add(db: &Connection) -> Result<()> {
    let pure = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, function) in OF_ONE_NUMBER {
        db.create_scalar_function(name, 1, pure, move |call| Ok(number(call, 0).map(function)))?;
    }
    db.create_scalar_function("pow", 2, pure, |call| {
        Ok(number(call, 0).zip(number(call, 1)).map(|(base, exponent)| base.powf(exponent)))
    })?;
    db.create_scalar_function("regexp", 2, pure, |call| {
        let compile = |pattern: ValueRef<'_>| Regex::new(pattern.as_str().unwrap_or_default());
        let pattern = call.get_or_create_aux(0, compile)?;
        Ok(call.get_raw(1).as_str().ok().map(|text| pattern.is_match(text)))
    })?;
    db.create_aggregate_function("median", 1, pure, Median)?;
    rusqlite::vtab::series::load_module(db)
}

fn number(call: &Context<'_>, place: usize) -> Option<f64> {
    call.get(place).ok()
}

struct Median;

impl Aggregate<Vec<f64>, Option<f64>> for Median {
    fn init(&self, _: &mut Context<'_>) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }

    fn step(&self, call: &mut Context<'_>, values: &mut Vec<f64>) -> Result<()> {
        values.extend(number(call, 0));
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, values: Option<Vec<f64>>) -> Result<Option<f64>> {
        let mut values = values.unwrap_or_default();
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1);
        Ok(last.map(|last| values[last / 2].midpoint(values[last.div_ceil(2)])))
    }
}
