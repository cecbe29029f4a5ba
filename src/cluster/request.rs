//! Builds the URL paths that kube's request builders start from.
//!
//! kube checks and escapes an object's name, but trusts the group, the version and the plural.
//! Those come from the cluster, and a plural such as `../secrets` would lead to another path, so
//! they are checked here.

use kube::core::{ApiResource, DynamicObject, Request as Collection, Resource as _};

use crate::api::Resource;
use crate::snapshot::Failure;

pub type HttpRequest = http::Request<Vec<u8>>;

/// Whether any object could have this name. Others would address a collection or another path.
pub fn is_possible_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

/// Whether this can stand unescaped in a URL path. An aggregated API server names its own types, so
/// their names may contain anything.
fn is_plain_segment(segment: &str) -> bool {
    is_possible_name(segment) && !segment.contains(['?', '#'])
}

/// The path of an API: `/api/v1`, or `/apis/GROUP/VERSION`.
pub fn group_version(group: &str, version: &str) -> Result<String, Failure> {
    match group {
        "" if is_plain_segment(version) => Ok(format!("/api/{version}")),
        _ if is_plain_segment(group) && is_plain_segment(version) => {
            Ok(format!("/apis/{group}/{version}"))
        }
        _ => Err(Failure::new("no API can have this name")),
    }
}

/// A request builder for the objects of one type, in one namespace or in all.
pub fn collection(resource: &Resource, namespace: Option<&str>) -> Result<Collection, Failure> {
    group_version(&resource.group, &resource.version)?;
    if !is_plain_segment(&resource.plural) || !namespace.is_none_or(is_possible_name) {
        return Err(Failure::new("no type or namespace can have this name"));
    }
    let resource = ApiResource {
        group: resource.group.to_string(),
        version: resource.version.to_string(),
        api_version: resource.api_version(),
        kind: resource.kind.to_string(),
        plural: resource.plural.to_string(),
    };
    Ok(Collection::new(DynamicObject::url_path(
        &resource, namespace,
    )))
}

/// The field selector `path=value`, with the value escaped.
pub fn field_selector(path: &str, value: &str) -> String {
    format!(
        "{path}={}",
        value
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('=', r"\=")
    )
}

/// Adds a parameter that kube leaves out of a request's query.
pub fn with_parameter(mut request: HttpRequest, parameter: &str) -> Result<HttpRequest, Failure> {
    let path = request.uri().path();
    let query = request.uri().query().unwrap_or_default();
    *request.uri_mut() = format!("{path}?{query}&{parameter}")
        .parse()
        .map_err(unbuildable)?;
    Ok(request)
}

/// The failure for a request that could not be built, and so was never sent.
pub fn unbuildable(error: impl std::fmt::Display) -> Failure {
    Failure::new(format!("the request cannot be built: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_to_another_path() {
        let widgets = Resource::guessed("example.com/v1", "Widget", true);
        let path = |resource: &Resource, namespace| {
            collection(resource, Some(namespace))
                .ok()
                .map(|collection| collection.url_path)
        };
        assert_eq!(
            path(&widgets, "a?b").unwrap(),
            "/apis/example.com/v1/namespaces/a%3Fb/widgets"
        );
        assert_eq!(path(&widgets, ".."), None);
        for odd in ["..", "a/b", "a?b", "a#b", "a%2Fb"] {
            assert_eq!(
                path(
                    &Resource {
                        group: odd.into(),
                        ..widgets.clone()
                    },
                    "shop"
                ),
                None
            );
            assert_eq!(
                path(
                    &Resource {
                        version: odd.into(),
                        ..widgets.clone()
                    },
                    "shop"
                ),
                None
            );
            assert_eq!(
                path(
                    &Resource {
                        plural: odd.into(),
                        ..widgets.clone()
                    },
                    "shop"
                ),
                None
            );
        }
    }
}
