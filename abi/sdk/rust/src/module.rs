use std::panic::{self, PanicHookInfo};

use crate::json::Json;
use crate::raw::{self, Handle};
use crate::{Component, Kernel, call, fail};

/// Makes the crate a plugin, with these [`Component`]s and [`Kernel`]s. A crate uses it once.
#[macro_export]
macro_rules! export {
    ($($item:expr),+ $(,)?) => {
        const _: () = {
            fn exports() -> ::std::vec::Vec<$crate::__private::Export> {
                ::std::vec![$($crate::__private::Export::from($item)),+]
            }

            #[unsafe(no_mangle)]
            extern "C" fn trainhost_describe() {
                $crate::__private::describe(exports);
            }

            #[unsafe(no_mangle)]
            extern "C" fn trainhost_call(call: $crate::raw::Handle) {
                $crate::__private::dispatch(exports, call);
            }
        };
    };
}

/// An item of [`export!`].
#[doc(hidden)]
pub enum Export {
    Component(Component),
    Kernel(Kernel),
}

impl From<Component> for Export {
    fn from(component: Component) -> Self {
        Self::Component(component)
    }
}

impl From<Kernel> for Export {
    fn from(kernel: Kernel) -> Self {
        Self::Kernel(kernel)
    }
}

/// Gives the host the module's description.
pub fn describe(exports: fn() -> Vec<Export>) {
    panic::set_hook(Box::new(report_panic));
    let components = exports().into_iter().filter_map(|export| match export {
        Export::Component(component) => Some(component.describe()),
        Export::Kernel(_) => None,
    });
    let description = Json::Object(vec![
        ("abi_minor", Json::Int(raw::MINOR.into())),
        ("components", Json::List(components.collect())),
    ]);
    raw::describe(&description.to_string());
}

/// Runs the hook that a call record names.
pub fn dispatch(exports: fn() -> Vec<Export>, handle: Handle) {
    panic::set_hook(Box::new(report_panic));
    let call = call::begin(handle);
    let hook = call.string("hook", 0);
    let is_kernel = hook == "kernel";
    let key = if is_kernel { "kernel" } else { "component" };
    let name = call.string(key, 0);
    let found = exports().iter().find_map(|export| match export {
        Export::Component(component) if !is_kernel => component.hook(&name, &hook),
        Export::Kernel(kernel) if is_kernel => kernel.hook(&name),
        _ => None,
    });
    match found {
        Some(Hook::Trace(trace)) => trace(call),
        Some(Hook::Compute(compute)) => compute(&crate::KernelCall::new(call)),
        None => fail!("the module has no {key} {name:?}; list it in export!"),
    }
}

pub(crate) enum Hook {
    Trace(fn(crate::Record)),
    Compute(fn(&crate::KernelCall)),
}

/// The target has no stderr, so without this a panic would be a bare trap.
fn report_panic(info: &PanicHookInfo) {
    fail(&info.to_string().replacen(":\n", ": ", 1));
}
