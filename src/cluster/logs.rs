//! Reads a controller's log, and keeps the few lines that a report may quote: the last ones that
//! mention the stuck object or a denial by RBAC, or the last ones before a container crashed.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::core::subresource::LogParams;
use kube::core::{Request, Resource as _};

use super::Cluster;
use super::request::unbuildable;
use crate::snapshot::{Failure, Log};
use crate::text::{clip_middle, has_name, masked};

const SEARCHED_LINES: usize = 500;
const MOST_BYTES: usize = 512 << 10;
/// More than a report quotes, since some are repeats or about a namesake in another namespace.
const KEPT_LINES: usize = 12;
const KEPT_DENIALS: usize = 2;
const LINES_BEFORE_A_CRASH: usize = 3;
const LONGEST_LINE: usize = 4000;
const TIMEOUT: Duration = Duration::from_secs(3);

impl Cluster {
    /// Returns the lines with the most telling last, with credentials masked and long lines cut.
    pub(super) async fn log(&self, log: &Log) -> Result<Vec<String>, Failure> {
        let lines = if log.naming.is_some() {
            SEARCHED_LINES
        } else {
            LINES_BEFORE_A_CRASH
        };
        let params = LogParams {
            container: Some(log.container.to_string()),
            tail_lines: Some(lines as i64),
            limit_bytes: Some(MOST_BYTES as i64),
            previous: log.naming.is_none(),
            ..LogParams::default()
        };
        let request =
            Request::new(Pod::url_path(&(), Some(&log.namespace))).logs(&log.pod, &params);
        let read = async {
            self.read(request.map_err(unbuildable)?, "*/*")
                .await?
                .up_to(MOST_BYTES)
                .await
        };
        let bytes = tokio::time::timeout(TIMEOUT, read)
            .await
            .map_err(|_| Failure::new(format!("no answer within {TIMEOUT:?}")))??;
        let text = String::from_utf8_lossy(&bytes);
        let last = |most: usize, is_wanted: &dyn Fn(&str) -> bool| {
            let mut lines: Vec<&str> = text
                .lines()
                .rev()
                .filter(|line| is_wanted(line))
                .take(most)
                .collect();
            lines.reverse();
            lines
        };
        let lines = match &log.naming {
            Some(name) => [
                last(KEPT_DENIALS, &is_a_denial),
                last(KEPT_LINES, &|line| has_name(line, name)),
            ]
            .concat(),
            None => last(LINES_BEFORE_A_CRASH, &|line| !line.trim().is_empty()),
        };
        Ok(lines.into_iter().map(shortened).collect())
    }
}

/// Whether the line says that RBAC forbids the controller something. One that may not list a type,
/// or read its own Lease, waits for that and never mentions any object.
fn is_a_denial(line: &str) -> bool {
    line.contains(" is forbidden: User ")
}

/// Masks credentials, and cuts an enormous line. Tabs stay, since they separate a line's fields.
fn shortened(line: &str) -> String {
    let safe = masked(line);
    if safe.len() > LONGEST_LINE {
        clip_middle(&safe, LONGEST_LINE)
    } else {
        safe.into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_denial_by_rbac_is_kept_without_the_objects_name() {
        assert!(is_a_denial(
            r#"failed to list: namespaces is forbidden: User "a" cannot list resource"#
        ));
        assert!(!is_a_denial(r#"pods "b" is forbidden: exceeded quota"#));
    }
}
