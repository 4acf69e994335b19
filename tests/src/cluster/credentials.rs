//! The keys, tokens and kubeconfigs of a cluster, as files in its folder.

use std::fs;
use std::path::{Path, PathBuf};

use rcgen::KeyPair;
use serde_json::json;

/// Administrators, who differ only in how the audit log treats them.
#[derive(Clone, Copy)]
pub(super) enum User {
    /// The test itself.
    Lab,
    /// The programs under test.
    Admin,
    ControllerManager,
}

impl User {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Lab => "lab",
            Self::Admin => "admin",
            Self::ControllerManager => "kube-controller-manager",
        }
    }

    pub(super) fn kubeconfig(self, dir: &Path) -> PathBuf {
        dir.join(format!("{}.kubeconfig", self.name()))
    }

    pub(super) fn token(self, dir: &Path) -> String {
        fs::read_to_string(dir.join(format!("{}.token", self.name()))).expect("a token file")
    }
}

/// Writes all that an API server at `url` and its clients need. The keys are elliptic, which saves
/// the API server from making RSA ones.
pub(super) fn write(dir: &Path, url: &str) {
    let save = |name: &str, text: &str| {
        fs::write(dir.join(name), text).expect("a file in the cluster's folder")
    };
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()])
        .expect("a certificate");
    save("serving.crt", &serving.cert.pem());
    save("serving.key", &serving.signing_key.serialize_pem());
    let accounts = KeyPair::generate().expect("a key");
    save("accounts.key", &accounts.serialize_pem());
    save("accounts.pub", &accounts.public_key_pem());

    let mut tokens = String::new();
    for user in [User::Lab, User::Admin, User::ControllerManager] {
        let (name, token) = (user.name(), format!("{:032x}", rand::random::<u128>()));
        tokens += &format!("{token},{name},{name},system:masters\n");
        save(&format!("{name}.token"), &token);
        write_kubeconfig(dir, &user.kubeconfig(dir), url, &token);
    }
    save("tokens.csv", &tokens);
}

pub(super) fn write_kubeconfig(dir: &Path, path: &Path, url: &str, token: &str) {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": dir.join("serving.crt")}}],
        "users": [{"name": "lab", "user": {"token": token}}],
    });
    fs::write(path, config.to_string()).expect("a kubeconfig");
}
