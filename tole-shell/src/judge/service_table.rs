//! The programs that act somewhere that neither the sandbox nor a snapshot reaches.
//!
//! For these the burden is turned round: a command asks unless it is known to be harmless. Most
//! verbs mean the same everywhere and are listed in `verbs`, so a row holds only the exceptions.
//! Each row has an example in `tests/it/examples.txt`.

use super::verbs::Effect;

/// Where a program's verb stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grammar {
    /// First, or after some of the row's `groups`: `kubectl delete pod web`.
    VerbFirst,
    /// After any number of nouns: `gcloud compute instances delete web`.
    NounFirst,
    /// After exactly one: `aws s3 ls`.
    OneNoun,
    /// In an option: `kafka-topics --delete`.
    Options,
}

/// A verb is listed by itself, or with the word before it as in `state+push`.
pub(super) struct Service {
    pub(super) names: &'static str,
    pub(super) grammar: Grammar,
    /// Words that come before the verb.
    pub(super) groups: &'static str,
    /// Options that take a value, besides those in [`VALUED`].
    pub(super) valued: &'static str,
    /// Options with which it only says what it would do, besides `--dry-run`.
    pub(super) rehearses: &'static str,
    /// What it does when it is given no verb.
    pub(super) bare: Effect,
    pub(super) local: &'static str,
    pub(super) reads: &'static str,
    pub(super) reveals: &'static str,
    pub(super) changes: &'static str,
    pub(super) irreversible: &'static str,
    pub(super) destroys: &'static str,
}

/// Options that take a value in nearly every program that has them.
pub(super) const VALUED: &str = "--account --address --app --bootstrap-server --cluster --config \
    --context --endpoint --endpoint-url --endpoints --env --file --filter --format --host --id \
    --kubeconfig --name --namespace --org --output --profile --project --project-name --query \
    --region --repo --resource-group --server --stack --subscription --token --url --zone";

const fn service(names: &'static str, grammar: Grammar) -> Service {
    Service {
        names,
        grammar,
        groups: "",
        valued: "",
        rehearses: "",
        bare: Effect::Changes,
        local: "",
        reads: "",
        reveals: "",
        changes: "",
        irreversible: "",
        destroys: "",
    }
}

use Grammar::{NounFirst, OneNoun, Options, VerbFirst};

pub(super) const SERVICES: &[Service] = &[
    // Clouds
    Service {
        reads: "filter lookup scan select simulate estimate logs+start-query",
        reveals: "configure+get export-credentials",
        irreversible: "execute-change-set change-resource-record-sets put-bucket-policy \
            put-bucket-acl update-function-code update-stack create-deployment",
        changes: "s3+sync",
        destroys: "s3+mv schedule-key-deletion close-account",
        ..service("aws awslocal aws2", OneNoun)
    },
    Service {
        valued: "-g -n -o",
        local: "bicep+build",
        irreversible: "set-iam-policy swap webapp+up",
        destroys: "deregister",
        reveals: "access",
        ..service(
            "az azd gcloud doctl oci ibmcloud aliyun tccli hcloud linode-cli vultr-cli scw civo exo \
             openstack ovhai upctl yc eksctl kops copilot eb lightsailctl rosa cf aptible clever \
             scalingo koyeb render northflank cloudflared flarectl fastly akamai cli53 twilio",
            NounFirst,
        )
    },
    Service {
        valued: "-a -r",
        reads: "apps releases regions",
        reveals: "config config+get",
        changes: "ps+scale ps+restart",
        irreversible: "launch maintenance+on",
        ..service("heroku fly flyctl dokku caprover", NounFirst)
    },
    Service {
        local: "dev build types init serve emulators local functions+serve",
        irreversible: "railway+up",
        destroys: "railway+down",
        ..service(
            "wrangler netlify ntl firebase supabase railway amplify eas deployctl modal convex \
             shopify sanity zappa chalice",
            NounFirst,
        )
    },
    Service {
        local: "dev build init",
        bare: Effect::Irreversible,
        ..service("vercel vc surge", NounFirst)
    },
    // Infrastructure as code
    Service {
        groups: "state workspace providers run-all stack",
        local: "fmt init validate get graph lock schema providers hclfmt",
        reads: "plan output",
        reveals: "state+pull console",
        destroys: "state+push force-unlock",
        ..service("terraform tofu terragrunt terramate", VerbFirst)
    },
    Service {
        local: "synth synthesize build package validate init new fmt generate lint",
        reads: "preview about output",
        irreversible: "up pulumi+update watch bootstrap",
        destroys: "down stack+import",
        ..service(
            "pulumi cdk cdktf sam serverless sls sst packer kamal skaffold tilt garden helmfile \
             kapp werf nixops colmena",
            NounFirst,
        )
    },
    Service {
        rehearses: "--check -C --syntax-check --list-tasks --list-tags --list-hosts --noop",
        bare: Effect::Irreversible,
        ..service("ansible-playbook ansible-pull chef-client nixos-rebuild", Options)
    },
    Service {
        rehearses: "--check --list-hosts --noop",
        ..service("ansible salt salt-call salt-key knife puppet bolt fab pssh pdsh", NounFirst)
    },
    // Containers and virtual machines
    Service {
        groups: "builder buildx compose config container context image imagetools machine manifest \
            network node plugin pod secret service stack swarm system trust volume",
        valued: "-H -c -f -l -p --env-file --log-level --project-directory",
        local: "pull",
        reads: "images df port compose+config docker-compose+config",
        changes: "stop down",
        irreversible: "leave",
        ..service(
            "docker podman nerdctl finch docker-compose podman-compose buildah crictl ctr",
            VerbFirst,
        )
    },
    Service {
        groups: "auth certificate config rollout adm",
        valued: "-n -l -o -f -s -c --as --user",
        local: "kustomize completion",
        reads: "api-resources api-versions can-i cluster-info current-context",
        irreversible: "undo",
        ..service("kubectl oc k3s microk8s kubecolor kubeadm", VerbFirst)
    },
    Service {
        groups: "dependency dep repo plugin registry",
        valued: "-n -f --kube-context",
        local: "template create package pull dependency+update dependency+build repo+add repo+update",
        irreversible: "install",
        ..service("helm", VerbFirst)
    },
    Service {
        valued: "-n -p -c",
        changes: "stop halt suspend",
        reads: "global-status dominfo dumpxml showvminfo",
        destroys: "unregistervm",
        ..service(
            "minikube kind k3d k0s talosctl colima limactl multipass vagrant virsh vboxmanage lxc \
             incus qm pct govc machinectl devcontainer ddev lando",
            NounFirst,
        )
    },
    Service {
        valued: "-n",
        reads: "analyze tags digest manifest",
        ..service(
            "argocd argo flux istioctl linkerd velero kn tkn nomad consul rancher cilium calicoctl \
             skopeo crane regctl oras deck kong kumactl apigeecli temporal airflow",
            NounFirst,
        )
    },
    // Databases and queues, apart from the clients that take statements
    Service {
        valued: "-h -u -p -P -n",
        reads: "processlist variables extended-status overview report environment cluster_status \
            ring tpstats",
        destroys: "defrag compaction assassinate removenode",
        irreversible: "pub produce",
        ..service(
            "mysqladmin mariadb-admin pg_ctl pg_ctlcluster patronictl nodetool etcdctl rabbitmqctl \
             rabbitmqadmin rabbitmq-plugins nats rpk kafkactl kaf pulsar-admin confluent influx \
             bq cbt pscale turso neonctl neon atlas mongocli couchbase-cli cockroach snow \
             databricks algolia celery rq sentinel ceph rbd rados hdfs hadoop gluster",
            NounFirst,
        )
    },
    Service {
        reads: "L",
        ..service(
            "kafka-topics kafka-consumer-groups kafka-configs kafka-acls kafka-reassign-partitions \
             kafka-console-producer kafka-leader-election kcat kafkacat mosquitto_pub amqp-publish \
             mongorestore mongoimport mysqlimport pg_restore pgloader createdb createuser \
             elasticdump ldapmodify ldapadd nsupdate",
            Options,
        )
    },
    // Sync, backup and object stores
    Service {
        valued: "-r -p -o",
        reads: "about listremotes md5sum sha1sum snapshots la",
        reveals: "config+show config+dump",
        changes: "rsync",
        destroys: "sync bisync move moveto mv rewrite",
        groups: "config key snapshot",
        ..service(
            "rclone restic rustic borg borgmatic kopia duplicity duplicacy tarsnap rdiff-backup \
             gsutil s3cmd s5cmd azcopy b2 mc mcli unison syncthing pgbackrest barman wal-g tmutil \
             snapper timeshift",
            VerbFirst,
        )
    },
    // Secret stores and identity
    Service {
        reveals: "get read show view export cat print find find-generic-password \
            find-internet-password lookup secrets",
        destroys: "secrets+disable auth+disable",
        ..service(
            "vault bao op bw bws lpass pass gopass doppler infisical secret-tool security keyring",
            NounFirst,
        )
    },
    // Forges, CI and other hosted products
    Service {
        valued: "-R -t -d -m",
        local: "mr+create mr+note mr+checkout mr+update issue+create issue+note issue+update \
            pr+create repo+clone",
        reads: "trace",
        irreversible: "release+create",
        ..service("glab tea hub", NounFirst)
    },
    Service {
        local: "config+validate config+process",
        ..service(
            "circleci travis buildkite-agent bk drone gitlab-runner gitlab-ctl gitlab-rake \
             gitlab-rails jenkins-cli jf jfrog stripe auth0 okta kcadm sentry-cli datadog-ci dog \
             newrelic pd splunk grafana-cli amtool ldcli flipt unleash split jira acli linear slack \
             sf sfdx hf huggingface-cli kaggle fastlane certbot tailscale ngrok himalaya gam m365",
            NounFirst,
        )
    },
    // Messages and money
    Service {
        reads: "balance getbalance timeline",
        irreversible: "post toot tweet pay sendtoaddress sendmany sendrawtransaction withdraw",
        ..service("toot twurl signal-cli ntfy bitcoin-cli lncli electrum solana", NounFirst)
    },
    // Service managers and the machine itself
    service("usermod useradd passwd chpasswd chsh scancel qdel", Options),
    Service {
        valued: "-t -p -M -H -c --type --state --property",
        reads: "is-active is-enabled is-failed is-system-running jlist",
        irreversible: "mask isolate hibernate bootout unload rescue emergency",
        bare: Effect::Reads,
        ..service("systemctl launchctl supervisorctl pm2 initctl sv monit loginctl", VerbFirst)
    },
    Service {
        reads: "configtest",
        irreversible: "graceful-stop",
        ..service(
            "service rc-service rc-update invoke-rc.d apachectl apache2ctl caddy postfix rndc",
            NounFirst,
        )
    },
    Service { rehearses: "-t -T -v -V", ..service("nginx haproxy systemd-run", Options) },
    Service {
        rehearses: "-l -L -S --state",
        ..service(
            "crontab iptables ip6tables firewall-cmd pfctl mdadm postqueue mount umount swapoff \
             modprobe rmmod insmod ssh-keygen ssh-add \
             ssh-copy-id lp lpr lvreduce lvresize vgreduce resize2fs tune2fs",
            Options,
        )
    },
    Service {
        destroys: "rollback luksformat luksErase partitiondisk zerodisk labelclear",
        ..service(
            "zfs zpool btrfs cryptsetup diskutil nvme ufw nft nmcli ipmitool adb fastboot",
            NounFirst,
        )
    },
    Service {
        valued: "-L -S -f",
        reads: "capture-pane has-session display-message",
        changes: "send-keys send",
        ..service("tmux", VerbFirst)
    },
];
