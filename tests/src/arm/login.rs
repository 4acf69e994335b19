//! Microsoft Entra's token endpoint, a managed identity's, and the list of clouds.

use std::collections::BTreeSet;

use aws_lc_rs::{digest, signature};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{CLIENT, Reply, Request, SECRET, TENANT, TOKEN_PREFIX};

const AUDIENCE: &str = "https://management.stand-in.test/";
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const LIFETIME_SECONDS: i64 = 3599;

#[derive(Default)]
pub(super) struct Login {
    pub tokens: BTreeSet<String>,
    pub certificate: Option<Vec<u8>>,
}

impl Login {
    /// `None` if the request is for ARM itself.
    pub fn answer(&mut self, request: &Request, url: &str) -> Option<Reply> {
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", "/metadata/endpoints") => Some(Reply::new(
                200,
                json!([{
                    "name": "AzureCloud",
                    "resourceManager": url,
                    "authentication": {"loginEndpoint": url, "audiences": [AUDIENCE]},
                }]),
            )),
            ("GET", "/msi/token") => Some(self.managed_identity(request)),
            ("POST", path) if path.ends_with("/oauth2/v2.0/token") => {
                Some(self.application(request, url))
            }
            _ => None,
        }
    }

    pub fn authorise(&self, request: &Request) -> Result<(), Reply> {
        let header = request.headers.get("authorization");
        match header.and_then(|header| header.strip_prefix("Bearer ")) {
            Some(token) if self.tokens.contains(token) => Ok(()),
            Some(_) => {
                Err(Reply::error(401, "InvalidAuthenticationToken", "The token is invalid."))
            }
            None => Err(Reply::error(401, "AuthenticationFailed", "There is no token.")),
        }
    }

    fn issue(&mut self) -> Value {
        let token = format!("{TOKEN_PREFIX}{:032x}", rand::random::<u128>());
        self.tokens.insert(token.clone());
        json!({
            "token_type": "Bearer",
            "access_token": token,
            "expires_in": LIFETIME_SECONDS,
            "expires_on": (jiff::Timestamp::now().as_second() + LIFETIME_SECONDS).to_string(),
            "resource": AUDIENCE,
        })
    }

    fn managed_identity(&mut self, request: &Request) -> Reply {
        let valid = request.headers.get("x-identity-header").is_some_and(|given| given == SECRET)
            && request.query.get("resource").is_some_and(|given| given == AUDIENCE)
            && request.query.get("client_id").is_none_or(|given| given == CLIENT);
        if valid { Reply::new(200, self.issue()) } else { refusal(400, 0, "Identity not found") }
    }

    fn application(&mut self, request: &Request, url: &str) -> Reply {
        let form = &request.body;
        let assertion = form["client_assertion"].as_str();
        let assertion = assertion.filter(|_| form["client_assertion_type"] == ASSERTION_TYPE);
        let endpoint = format!("{url}{}", request.path);
        let proven = form["client_secret"] == SECRET
            || assertion
                .is_some_and(|text| text == SECRET || self.verify(text, &endpoint).is_some());
        if !request.path.starts_with(&format!("/{TENANT}/")) {
            refusal(400, 90002, "Tenant not found")
        } else if form["grant_type"] != "client_credentials" || form["client_id"] != CLIENT {
            refusal(400, 700016, "Application not found")
        } else if form["scope"] != format!("{AUDIENCE}/.default") {
            refusal(400, 70011, "The scope is not valid")
        } else if !proven {
            refusal(401, 7000215, "Invalid client secret or assertion provided")
        } else {
            Reply::new(200, self.issue())
        }
    }

    /// Checks an assertion against the registered certificate.
    fn verify(&self, assertion: &str, endpoint: &str) -> Option<()> {
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let (signed, signature) = assertion.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let header: Value = serde_json::from_slice(&decode(header)?).ok()?;
        let claims: Value = serde_json::from_slice(&decode(claims)?).ok()?;
        let der = self.certificate.as_ref()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let key = &certificate.public_key().subject_public_key.data;
        signature::UnparsedPublicKey::new(&signature::RSA_PSS_2048_8192_SHA256, key)
            .verify(signed.as_bytes(), &decode(signature)?)
            .ok()?;
        let valid = header["alg"] == "PS256"
            && decode(header["x5t#S256"].as_str()?)?
                == digest::digest(&digest::SHA256, der).as_ref()
            && claims["aud"] == endpoint
            && claims["iss"] == CLIENT
            && claims["sub"] == CLIENT
            && claims["jti"].is_string()
            && (claims["nbf"].as_i64()?..claims["exp"].as_i64()?)
                .contains(&jiff::Timestamp::now().as_second());
        valid.then_some(())
    }
}

fn refusal(status: u16, code: u32, text: &str) -> Reply {
    let description = format!("AADSTS{code}: {text}.\r\nTrace ID: 0");
    let body =
        json!({"error": "invalid_client", "error_description": description, "error_codes": [code]});
    Reply::new(status, body)
}
