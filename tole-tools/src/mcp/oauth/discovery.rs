//! Finding out where and how to sign in to a server.

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::endpoint::{LoginError, get, secure_url};

/// What a server's `WWW-Authenticate` header asks for.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Challenge {
    pub(super) resource_metadata: Option<String>,
    pub(super) scope: Option<String>,
}

impl Challenge {
    pub(super) fn parse(header: &str) -> Self {
        let mut challenge = Self::default();
        let mut rest = header;
        while let Some((before, after)) = rest.split_once('=') {
            let after = after.trim_start();
            let (value, next) = match after.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
                None => after.split_once([',', ' ']).unwrap_or((after, "")),
            };
            match &*before.trim_end().rsplit([' ', ',']).next().unwrap_or_default().to_lowercase() {
                "resource_metadata" => challenge.resource_metadata = Some(value.to_owned()),
                "scope" => challenge.scope = Some(value.to_owned()),
                _ => {}
            }
            rest = next;
        }
        challenge
    }
}

/// What an MCP server says of its sign-in (RFC 9728).
#[derive(Deserialize)]
pub(super) struct Resource {
    pub(super) resource: String,
    pub(super) authorization_servers: Vec<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
}

/// What a sign-in server says of itself (RFC 8414).
#[derive(Deserialize)]
pub(super) struct Issuer {
    pub(super) issuer: String,
    pub(super) authorization_endpoint: String,
    pub(super) token_endpoint: String,
    pub(super) registration_endpoint: Option<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) client_id_metadata_document_supported: Option<bool>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

pub(super) fn resource(server: &Url, challenge: &Challenge) -> Result<Resource, LoginError> {
    let named = challenge.resource_metadata.as_deref().map(secure_url).transpose()?;
    let path = server.path().trim_end_matches('/');
    let well_known =
        [path, ""].map(|end| at(server, &format!("/.well-known/oauth-protected-resource{end}")));
    let Some(found) = first_document(named.into_iter().chain(well_known))? else {
        // Before there was such a document, a server was its own sign-in server.
        let authorization_servers = vec![server.origin().ascii_serialization()];
        return Ok(Resource {
            resource: at(server, path).into(),
            authorization_servers,
            scopes_supported: None,
        });
    };
    let resource = Resource::deserialize(found).map_err(|error| {
        LoginError::Unusable(format!("its description of its sign-in is not valid: {error}"))
    })?;
    // Otherwise one server could have the person sign in to another, and be given that token.
    let covers = |claimed: Url| {
        let above = format!("{}/", claimed.path().trim_end_matches('/'));
        claimed.origin() == server.origin() && format!("{path}/").starts_with(&above)
    };
    if !resource.resource.parse().is_ok_and(covers) {
        return Err(LoginError::Unusable(format!(
            "it asks for a token for another server, {:.200}",
            resource.resource
        )));
    }
    Ok(resource)
}

pub(super) fn issuer(resource: &Resource) -> Result<Issuer, LoginError> {
    let unusable = |cause: &str| LoginError::Unusable(cause.to_owned());
    let name = resource
        .authorization_servers
        .first()
        .ok_or_else(|| unusable("it names no sign-in server"))?;
    let url = secure_url(name)?;
    let path = url.path().trim_end_matches('/');
    let places = [
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    let found = first_document(places.iter().map(|place| at(&url, place)))?;
    let found = found.ok_or_else(|| {
        unusable("it describes no sign-in; if it takes a fixed token, set `token_env`")
    })?;
    let issuer = Issuer::deserialize(found).map_err(|error| {
        unusable(&format!("its sign-in server's description is not valid: {error}"))
    })?;
    if issuer.issuer.trim_end_matches('/') != name.trim_end_matches('/') {
        return Err(unusable(&format!(
            "its sign-in server {name:.200} claims to be {:.200}",
            issuer.issuer
        )));
    }
    if !issuer.code_challenge_methods_supported.iter().flatten().any(|method| method == "S256") {
        return Err(unusable(
            "its sign-in server does not offer PKCE, without which a code can be stolen",
        ));
    }
    Ok(issuer)
}

fn at(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(path);
    url.set_query(None);
    url
}

fn first_document(places: impl Iterator<Item = Url>) -> Result<Option<Value>, LoginError> {
    for place in places {
        if let Ok(document) = get(&place)?.success() {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_read_past_quoted_text_that_looks_like_one() {
        let header = r#"Bearer error_description="needs scope=x, sorry", scope="a b",resource_metadata=https://a.example/m"#;
        let expected = Challenge {
            resource_metadata: Some("https://a.example/m".into()),
            scope: Some("a b".into()),
        };
        assert_eq!(Challenge::parse(header), expected);
    }
}
