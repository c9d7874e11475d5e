//! Turns WGSL into SPIR-V. wgsl.cc is its one caller.

use std::collections::HashSet;
use std::ffi::c_void;

use naga::back::{PipelineConstants, pipeline_constants, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{
    AddressSpace, Expression, GlobalVariable, Handle, Module, Override, ScalarKind, ShaderStage,
    Span,
};

const FILE: &str = "program.wgsl";

/// Bytes that the other side owns.
#[repr(C)]
pub struct Bytes {
    data: *const u8,
    size: usize,
}

impl Bytes {
    fn of<T>(items: &[T]) -> Self {
        Bytes {
            data: items.as_ptr().cast(),
            size: size_of_val(items),
        }
    }

    unsafe fn text(&self) -> Result<&str, String> {
        let bytes = unsafe { std::slice::from_raw_parts(self.data, self.size) };
        str::from_utf8(bytes).map_err(|error| format!("it is not UTF-8: {error}"))
    }
}

/// What the device lacks of these is refused when the program is loaded.
fn validate(module: &Module, source: &str) -> Result<ModuleInfo, String> {
    Validator::new(ValidationFlags::all(), Capabilities::all())
        .validate(module)
        .map_err(|error| error.emit_to_string_with_path(source, FILE))
}

/// Every declared binding takes an argument, and naga would drop the unused ones. Of the
/// variables that share a binding, the one that the entry point uses counts, or else the first.
fn use_every_binding(module: &mut Module, info: &ModuleInfo) -> Vec<Handle<GlobalVariable>> {
    let unused = |handle: Handle<GlobalVariable>| info.get_entry_point(0)[handle].is_empty();
    let mut variables: Vec<_> = module.global_variables.iter().collect();
    variables.sort_by_key(|&(handle, _)| unused(handle));
    let mut taken = HashSet::new();
    variables.retain(|(_, variable)| variable.binding.is_some_and(|place| taken.insert(place)));
    let function = &mut module.entry_points[0].function;
    for &(handle, _) in &variables {
        let mention = Expression::GlobalVariable(handle);
        let mention = function.expressions.append(mention, Span::UNDEFINED);
        function.named_expressions.insert(mention, "_".into());
    }
    variables.into_iter().map(|(handle, _)| handle).collect()
}

/// Returns naga's key for the constant that a line NAME=VALUE names, and the value.
fn parse_override(module: &Module, line: &str) -> Result<(String, f64), String> {
    let (name, text) = line.split_once('=').unwrap_or((line, ""));
    let id = |constant: &Override| constant.id.map(|id| id.to_string());
    let constants = || module.overrides.iter().map(|(_, constant)| constant);
    let named = |constant: &&Override| {
        constant.name.as_deref() == Some(name) || id(constant).as_deref() == Some(name)
    };
    let constant = constants().find(named).ok_or_else(|| {
        let names: Vec<_> = constants().filter_map(|each| each.name.as_ref()).collect();
        format!("the define {name} names no override constant; the program has {names:?}")
    })?;
    let value: f64 = match text {
        "true" | "True" => Ok(1.0),
        "false" | "False" => Ok(0.0),
        _ => text.parse(),
    }
    .map_err(|_| format!("the define {name} is {text:?}, not a number"))?;
    // naga would drop a fraction, and its errors name no constant.
    let scalar = module.types[constant.ty].inner.scalar();
    let (least, most) = match scalar.map(|scalar| (scalar.kind, scalar.width)) {
        Some((ScalarKind::Sint, 4)) => (f64::from(i32::MIN), f64::from(i32::MAX)),
        Some((ScalarKind::Uint, 4)) => (0.0, f64::from(u32::MAX)),
        _ => (f64::MIN, f64::MAX),
    };
    let whole = scalar.is_some_and(|scalar| scalar.kind != ScalarKind::Float);
    if whole && value.fract() != 0.0 {
        return Err(format!("the define {name} is {text}, not a whole number"));
    }
    if !(least..=most).contains(&value) {
        return Err(format!(
            "the define {name} is {text}, which its constant cannot hold"
        ));
    }
    Ok((id(constant).unwrap_or(name.to_owned()), value))
}

fn parse_overrides(module: &Module, lines: &str) -> Result<PipelineConstants, String> {
    let mut values = PipelineConstants::default();
    for line in lines.lines() {
        let (key, value) = parse_override(module, line)?;
        if values.insert(key.clone(), value).is_some() {
            return Err(format!("two defines name the constant with the id {key}"));
        }
    }
    Ok(values)
}

/// `note_uniform` gets each uniform's group, binding and size.
fn compile(
    source: &str,
    entry: &str,
    overrides: &str,
    note_uniform: impl Fn(u32, u32, u32),
) -> Result<Vec<u32>, String> {
    let mut module = naga::front::wgsl::parse_str(source)
        .map_err(|error| error.emit_to_string_with_path(source, FILE))?;
    let entries = &mut module.entry_points;
    entries.retain(|point| point.stage == ShaderStage::Compute);
    let names: Vec<String> = entries.iter().map(|point| point.name.clone()).collect();
    entries.retain(|point| point.name == entry);
    if entries.is_empty() {
        return Err(format!(
            "it has no entry point {entry:?}; for compute it has {names:?}"
        ));
    }
    let info = validate(&module, source)?;
    for handle in use_every_binding(&mut module, &info) {
        let variable = &module.global_variables[handle];
        if let (AddressSpace::Uniform, Some(place)) = (variable.space, variable.binding) {
            let size = module.types[variable.ty].inner.size(module.to_ctx());
            note_uniform(place.group, place.binding, size);
        }
    }
    let info = validate(&module, source)?;

    let values = parse_overrides(&module, overrides)?;
    let (module, info) = pipeline_constants::process_overrides(&module, &info, None, &values)
        .map_err(|error| error.to_string())?;

    let options = spv::Options {
        lang_version: (1, 3),
        // Names, for errors about a launch's arguments.
        flags: spv::WriterFlags::DEBUG,
        // The device's robust access covers buffers.
        bounds_check_policies: BoundsCheckPolicies {
            index: BoundsCheckPolicy::Restrict,
            buffer: BoundsCheckPolicy::Unchecked,
            ..Default::default()
        },
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::Native,
        // A batch's timeout ends an endless loop.
        force_loop_bounding: false,
        use_storage_input_output_16: false,
        ..Default::default()
    };
    spv::write_vec(&module, &info, &options, None).map_err(|error| error.to_string())
}

/// Passes the SPIR-V to `take` and returns true, or passes an error and returns false.
/// `overrides` has a line NAME=VALUE for each constant. `note_uniform` is as in `compile`.
///
/// # Safety
/// The three texts must be readable, and not null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn FarshoreNagaCompile(
    source: Bytes,
    entry: Bytes,
    overrides: Bytes,
    take: extern "C" fn(*mut c_void, Bytes),
    note_uniform: extern "C" fn(*mut c_void, u32, u32, u32),
    context: *mut c_void,
) -> bool {
    let note = |group, binding, size| note_uniform(context, group, binding, size);
    let run = || unsafe { compile(source.text()?, entry.text()?, overrides.text()?, note) };
    let outcome = run();
    match &outcome {
        Ok(words) => take(context, Bytes::of(words)),
        Err(error) => take(context, Bytes::of(error.as_bytes())),
    }
    outcome.is_ok()
}
