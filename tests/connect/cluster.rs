//! The control plane that all cases share, and ways to be its administrator.

use std::fs;
use std::sync::LazyLock;

use serde_json::json;

use crate::certificate::{AUTHORITY, Certificate, Key};
use crate::support::{ControlPlane, Run, binaries, eventually};

pub struct Cluster {
    pub plane: ControlPlane,
    /// Signs the API server's certificate.
    pub authority_pem: String,
    /// An administrator's.
    pub token: String,
    /// The API server trusts the client certificates that this signs.
    pub user_authority: Certificate,
}

pub fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);
    &CLUSTER
}

impl Cluster {
    fn start() -> Self {
        let plane = ControlPlane::start();
        let admin = plane.plugin();
        admin.shell("kubectl create serviceaccount admin").exits(0);
        admin
            .shell(
                "kubectl create clusterrolebinding admin --clusterrole=cluster-admin \
                    --serviceaccount=default:admin",
            )
            .exits(0);
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let answer = plane.api().try_request(
            "POST",
            "/api/v1/namespaces/default/serviceaccounts/admin/token",
            Some(&request),
        );
        let token = answer.unwrap()["status"]["token"]
            .as_str()
            .unwrap()
            .to_owned();

        // The API server watches the file of the authorities that it trusts.
        let authority_file = plane.folder().join("ca.crt");
        let authority_pem = fs::read_to_string(&authority_file).unwrap();
        let user_authority = Certificate::request(Key::P256)
            .subject("/CN=users")
            .extensions(AUTHORITY)
            .self_signed();
        fs::write(
            &authority_file,
            format!("{authority_pem}{}", user_authority.pem),
        )
        .unwrap();

        let cluster = Self {
            plane,
            authority_pem,
            token,
            user_authority,
        };
        let user = cluster.administrator(Key::P256);
        fs::write(admin.home().join("user.crt"), &user.pem).unwrap();
        fs::write(admin.home().join("user.key"), &user.key).unwrap();
        eventually("the API server trusts the new authority", || {
            let mut kubectl = admin.program(binaries().join("kubectl"));
            kubectl.env("KUBECONFIG", "/dev/null").args([
                "get",
                "--raw=/api",
                "--server",
                cluster.plane.url(),
            ]);
            kubectl.arg("--certificate-authority").arg(&authority_file);
            Run::of(kubectl.args(["--client-certificate=user.crt", "--client-key=user.key"])).code
                == Some(0)
        });
        cluster
    }

    pub fn administrator(&self, key: Key) -> Certificate {
        Certificate::request(key)
            .extensions("extendedKeyUsage=clientAuth")
            .signed_by(&self.user_authority)
    }

    pub fn port(&self) -> u16 {
        self.plane
            .url()
            .rsplit(':')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }
}
