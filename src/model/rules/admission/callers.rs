//! Evaluates simple CEL about who sends a request.
//!
//! A dry run is sent as the user of this program, so it cannot show how a policy treats the garbage
//! collector or a kubelet. But an expression such as
//! `request.userInfo.username.startsWith('system:')` can be evaluated here for those senders. Any
//! expression that is not understood gives `None`, and is left to the server.

use crate::api::{Depth, Type};
use crate::model::Context;
use crate::model::rules::requests::Sender;
use crate::snapshot::Filter;

/// Longer expressions are not evaluated. This also bounds the depth of the recursion.
const LONGEST_EXPRESSION: usize = 1000;
const USERNAME: &str = "request.userInfo.username";
const GROUPS: &str = "request.userInfo.groups";

/// The user name and groups with which one of Kubernetes' components authenticates.
pub struct KubernetesUser {
    name: String,
    /// Whether only the start of the name is known.
    is_prefix: bool,
    groups: &'static [&'static str],
}

/// The users that a sender may be. Empty if that is not known.
pub fn users(context: &Context<'_>, sender: Sender) -> Vec<KubernetesUser> {
    let user = |name: &str, groups| KubernetesUser {
        name: name.to_owned(),
        is_prefix: false,
        groups,
    };
    match sender {
        Sender::Caller | Sender::ThirdParty => Vec::new(),
        Sender::ApiServer => vec![user("system:apiserver", &["system:masters"])],
        Sender::Kubelet => vec![KubernetesUser {
            is_prefix: true,
            ..user("system:node:", &["system:nodes"])
        }],
        Sender::Controller(account) => {
            let own = user(
                &format!("system:serviceaccount:kube-system:{account}"),
                &[
                    "system:serviceaccounts",
                    "system:serviceaccounts:kube-system",
                ],
            );
            let shared = user("system:kube-controller-manager", &[]);
            // The ServiceAccount exists only with `--use-service-account-credentials`.
            let name = Filter::Name(account.into());
            let accounts = context.view.list_at(
                Type::SERVICE_ACCOUNT,
                Some("kube-system"),
                name,
                Depth::Metadata,
            );
            match accounts.complete() {
                Ok(found) if found.is_empty() => vec![shared],
                Ok(_) => vec![own],
                Err(_) => vec![own, shared],
            }
        }
    }
}

/// The expression's value, if it is the same for all of these users, whatever else the request
/// holds.
pub fn value_for(users: &[KubernetesUser], expression: &str) -> Option<bool> {
    if expression.len() > LONGEST_EXPRESSION {
        return None;
    }
    let mut values = users.iter().map(|user| user.evaluate(expression));
    let first = values.next().flatten()?;
    values.all(|value| value == Some(first)).then_some(first)
}

impl KubernetesUser {
    fn evaluate(&self, expression: &str) -> Option<bool> {
        let expression = expression.trim();
        // The conditional operator is not understood.
        if outside_brackets(expression, "?")?.len() > 1 {
            return None;
        }
        for (operator, decides) in [("||", true), ("&&", false)] {
            if let terms @ [_, _, ..] = outside_brackets(expression, operator)?.as_slice() {
                return fold(terms.iter().map(|term| self.evaluate(term)), decides);
            }
        }
        // `!` binds tighter than a comparison.
        let is_comparison =
            |operator| outside_brackets(expression, operator).is_none_or(|sides| sides.len() > 1);
        if ["==", "!=", " in "].into_iter().any(is_comparison) {
            return self.compare(expression);
        }
        if let Some(negated) = expression.strip_prefix('!') {
            return self.evaluate(negated).map(|value| !value);
        }
        if let Some(inner) = expression.strip_prefix('(') {
            return self.evaluate(inner.strip_suffix(')')?);
        }
        let argument = expression
            .strip_prefix(USERNAME)?
            .strip_prefix(".startsWith(")?
            .strip_suffix(')')?;
        self.starts_with(literal(argument)?)
    }

    /// Evaluates `'GROUP' in` the groups, and `==`, `!=` or `in` on the user name.
    fn compare(&self, comparison: &str) -> Option<bool> {
        if let Some(group) = comparison.strip_suffix(GROUPS) {
            let group = literal(group.trim_end().strip_suffix(" in")?)?;
            // A certificate can add groups of any other name.
            let is_fixed = group.starts_with("system:serviceaccounts") || group == "system:nodes";
            let is_member = group == "system:authenticated" || self.groups.contains(&group);
            return (is_member || is_fixed || self.name.starts_with("system:serviceaccount:"))
                .then_some(is_member);
        }
        match comparison
            .strip_prefix(USERNAME)?
            .trim_start()
            .split_at_checked(2)?
        {
            ("==", name) => self.is(literal(name)?),
            ("!=", name) => self.is(literal(name)?).map(|value| !value),
            ("in", list) => {
                let names =
                    outside_brackets(list.trim().strip_prefix('[')?.strip_suffix(']')?, ",")?;
                fold(names.into_iter().map(|name| self.is(literal(name)?)), true)
            }
            _ => None,
        }
    }

    /// Whether the user has this name. `None` if that depends on the unknown rest of its name.
    fn is(&self, name: &str) -> Option<bool> {
        if self.is_prefix && name.starts_with(&self.name) {
            return None;
        }
        Some(self.name == name)
    }

    fn starts_with(&self, start: &str) -> Option<bool> {
        if self.name.starts_with(start) {
            Some(true)
        } else {
            self.is(start)
        }
    }
}

/// CEL's `||` and `&&`: one term with the value that `decides` is enough, whatever the others are.
fn fold(values: impl Iterator<Item = Option<bool>>, decides: bool) -> Option<bool> {
    let values: Vec<_> = values.collect();
    if values.contains(&Some(decides)) {
        Some(decides)
    } else {
        (!values.contains(&None)).then_some(!decides)
    }
}

/// The text of a quoted string that has no quotes inside it.
fn literal(text: &str) -> Option<&str> {
    let inner = ['\'', '"']
        .into_iter()
        .find_map(|quote| text.trim().strip_prefix(quote)?.strip_suffix(quote))?;
    (!inner.contains(['\'', '"'])).then_some(inner)
}

/// Splits at each `separator` outside brackets and strings. `None` for escapes, comments and
/// unbalanced brackets.
fn outside_brackets<'t>(text: &'t str, separator: &str) -> Option<Vec<&'t str>> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0_u32;
    let mut quote = None;
    for (place, character) in text.char_indices() {
        match (quote, character) {
            (_, '\\') | (None, '/') => return None,
            (Some(open), _) => quote = (character != open).then_some(open),
            (None, '\'' | '"') => quote = Some(character),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.checked_sub(1)?,
            _ if depth == 0 && place >= start && text[place..].starts_with(separator) => {
                parts.push(&text[start..place]);
                start = place + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    (depth == 0 && quote.is_none()).then_some(parts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn kubelet() -> [KubernetesUser; 1] {
        [KubernetesUser {
            name: "system:node:".into(),
            is_prefix: true,
            groups: &["system:nodes"],
        }]
    }

    #[test]
    fn only_plain_questions_about_the_user_are_answered() {
        let cases = [
            ("NAME.startsWith('system:')", Some(true)),
            ("!NAME.startsWith(\"system:serviceaccount:\")", Some(true)),
            ("NAME.startsWith('system:node:a')", None),
            ("NAME == 'on-call'", Some(false)),
            ("NAME != 'system:node:a'", None),
            ("NAME in ['a', 'b']", Some(false)),
            ("!('system:nodes' in request.userInfo.groups)", Some(false)),
            ("'admins' in request.userInfo.groups", None),
            (
                "object.size > 1 || (NAME.startsWith('system:') && NAME != 'a')",
                Some(true),
            ),
            ("object.size > 1 && NAME.startsWith('system:')", None),
            ("(object.size > 1) && (NAME == 'a')", Some(false)),
            ("object.name == 'a || NAME != \"b\"'", None),
            ("object.locked ? false : true || NAME != 'a'", None),
            ("NAME.startsWith('system:') == false", None),
        ];
        for (expression, value) in cases {
            assert_eq!(
                value_for(&kubelet(), &expression.replace("NAME", USERNAME)),
                value,
                "{expression}"
            );
        }
    }

    proptest! {
            #![proptest_config(crate::seeded(500))]

    #[test]
            fn cel_that_ignores_the_user_has_no_value(
                expression in r#"(é|a|in|\|\||&&|==|[ !()\[\]'",?]){0,14}"#
            ) {
                prop_assert_eq!(value_for(&kubelet(), &expression), None);
            }
        }
}
