//! A server's life: take the store, bind the ports, serve until a signal, close.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use backtrail_service::alerts::Addresses;
use backtrail_service::gateway::Forwarder;
use backtrail_service::{
    Announcement, ClickHouseAddress, ConfiguredOperator, Error, Findings, LiveForks, Result,
    Service, Workspace,
};
use backtrail_web_ui::Senders;

use crate::access::Access;
use crate::config::{ServerConfig, check_retention};
use crate::listen::{self, Listener, Site};
use crate::router::router;
use crate::state::AppState;
use crate::{gateway, tls};

const HTTP_PORT: u16 = 4318;
const GRPC_PORT: u16 = 4317;
const ANY_PORT: u16 = 0;
/// A model call holds its connection for as long as the model talks.
const MAX_GATEWAY_CONNECTIONS: usize = 16_384;
const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// A server that has its store and its ports, and is ready to run.
pub struct Server {
    workspace: Workspace,
    service: Service,
    clickhouse: Option<ClickHouseAddress>,
    access: Access,
    /// Each serves every route, in HTTP and gRPC alike.
    listeners: Vec<Listener>,
    /// The plain loopback address that commands on this machine are sent to.
    command_address: SocketAddr,
    grpc_address: SocketAddr,
    pages_url: String,
    addresses: Addresses,
    gateway: Option<Gateway>,
}

struct Gateway {
    forwarder: Arc<Forwarder>,
    listener: Listener,
    url: String,
}

impl Server {
    pub fn bind(workspace: Workspace, config: &ServerConfig) -> Result<Self> {
        let address = config.address()?;
        config.check(address)?;
        check_retention(workspace.config.retention)?;
        let tls = match (&config.tls_cert, &config.tls_key) {
            (Some(certificate), Some(key)) => Some(tls::acceptor(certificate, key)?),
            _ => None,
        };

        let live_forks = if config.live_forks.unwrap_or(address.is_loopback()) {
            LiveForks::Allowed
        } else {
            LiveForks::Refused
        };
        let operator = ConfiguredOperator::new(&config.agents, live_forks)?;
        let findings = if config.webhook.is_some() {
            Findings::Posted
        } else {
            Findings::Kept
        };
        let clickhouse: Option<ClickHouseAddress> =
            config.clickhouse.as_deref().map(str::parse).transpose()?;
        let service = match &clickhouse {
            Some(address) => workspace.open_shared(address, findings)?,
            None => workspace.open(findings)?,
        };

        let http = bind(address, config.port.unwrap_or(HTTP_PORT), "--port")?;
        let grpc = bind(
            address,
            config.grpc_port.unwrap_or(GRPC_PORT),
            "--grpc-port",
        )?;
        let http_address = http.local_addr()?;
        let mut server = Self {
            workspace,
            service: service.with_operator(operator),
            clickhouse,
            access: Access::new(config),
            command_address: http_address,
            grpc_address: grpc.local_addr()?,
            pages_url: url_of(config, http_address),
            addresses: Addresses {
                webhook: config.webhook.clone(),
                alert: config.alert.clone(),
                pages_url: config
                    .public_url
                    .clone()
                    .unwrap_or_else(|| url_of(config, http_address)),
            },
            gateway: None,
            listeners: vec![
                Listener::new(http, tls.clone()),
                Listener::new(grpc, tls.clone()),
            ],
        };

        if let Some(port) = server.workspace.config.gateway.port {
            let forwarder = server
                .service
                .gateway(&server.workspace.config.gateway, &server.pages_url)?;
            let socket = bind(address, port, "--gateway-port")?;
            server.gateway = Some(Gateway {
                forwarder: Arc::new(forwarder),
                url: url_of(config, socket.local_addr()?),
                listener: Listener::new(socket, tls.clone()),
            });
        }

        // Commands on this machine use plain loopback, so that they need not trust the certificate.
        if tls.is_some() || !address.is_loopback() {
            let for_commands = bind(LOOPBACK, ANY_PORT, "--host")?;
            server.command_address = for_commands.local_addr()?;
            server.listeners.push(Listener::new(for_commands, None));
        }
        if tls.is_none() && !address.is_loopback() {
            tracing::warn!(
                "tokens and traces cross the network in the clear: \
                 use --tls-cert, or a proxy that ends TLS"
            );
        }
        match &server.clickhouse {
            Some(address) => server.workspace.become_node(address, &server.service)?,
            None => server.workspace.stop_being_node()?,
        }
        Ok(server)
    }

    /// Serves an open service on loopback with no token, beside any server that the user has.
    ///
    /// It takes the usual HTTP port only if that is free, and a gRPC port only if one is given.
    pub fn bind_for_demo(
        workspace: Workspace,
        service: Service,
        port: Option<u16>,
        grpc_port: Option<u16>,
    ) -> Result<Self> {
        let http = match port {
            Some(port) => bind(LOOPBACK, port, "--port")?,
            None => bind(LOOPBACK, HTTP_PORT, "--port")
                .or_else(|_| bind(LOOPBACK, ANY_PORT, "--port"))?,
        };
        let address = http.local_addr()?;
        let mut server = Self {
            workspace,
            service,
            clickhouse: None,
            access: Access::default(),
            listeners: vec![Listener::new(http, None)],
            command_address: address,
            grpc_address: address,
            pages_url: format!("http://{address}"),
            addresses: Addresses::default(),
            gateway: None,
        };

        if let Some(port) = grpc_port {
            let grpc = bind(LOOPBACK, port, "--grpc-port")?;
            server.grpc_address = grpc.local_addr()?;
            server.listeners.push(Listener::new(grpc, None));
        }
        Ok(server)
    }

    /// Where a browser is to go.
    pub fn pages_url(&self) -> &str {
        &self.pages_url
    }

    /// Where the runs are kept, for people to read.
    pub fn data_location(&self) -> String {
        match &self.clickhouse {
            Some(address) => format!("ClickHouse, at {address}"),
            None => self.workspace.folder.display().to_string(),
        }
    }

    pub fn gateway_url(&self) -> Option<&str> {
        self.gateway.as_ref().map(|gateway| gateway.url.as_str())
    }

    pub fn grpc_address(&self) -> SocketAddr {
        self.grpc_address
    }

    /// Serves until a signal to stop. `on_ready` is called once requests and signals are taken.
    pub fn run(self, on_ready: impl FnOnce()) -> Result<()> {
        let config = &self.workspace.config;
        let announcement = self.workspace.announce(&Announcement {
            url: format!("http://{}", self.command_address),
            pages: self.pages_url,
            token: self.access.token().map(str::to_owned),
        })?;

        self.service.start_background_work(config.retention);
        let senders = match self.access.token() {
            Some(_) => Senders::NeedToken,
            None => Senders::AreTrusted,
        };
        let state = Arc::new(AppState::new(self.service, config.limits, senders));
        state.service.start_posting(&self.addresses)?;
        let access = Arc::new(self.access);
        let mut sites = vec![Site {
            listeners: self.listeners,
            router: router(&state, access.clone()),
            max_connections: config.limits.connections,
        }];
        let forwarder = self
            .gateway
            .as_ref()
            .map(|gateway| gateway.forwarder.clone());
        sites.extend(self.gateway.map(|gateway| Site {
            listeners: vec![gateway.listener],
            router: gateway::routes(gateway.forwarder, access),
            max_connections: MAX_GATEWAY_CONNECTIONS,
        }));
        listen::until_stopped(sites, &state, on_ready)?;

        if let Some(forwarder) = forwarder {
            forwarder.flush();
        }
        state.service.close()?;
        // Emptied because it holds the token.
        announcement.set_len(0)?;
        tracing::info!("stopped");
        Ok(())
    }
}

fn url_of(config: &ServerConfig, address: SocketAddr) -> String {
    let scheme = if config.tls_cert.is_some() {
        "https"
    } else {
        "http"
    };
    if !address.ip().is_unspecified() {
        return format!("{scheme}://{address}");
    }
    let host = config
        .allow_hosts
        .first()
        .map_or("localhost", String::as_str);
    format!("{scheme}://{host}:{}", address.port())
}

/// `flag` is the one with which the user chooses this port.
fn bind(address: IpAddr, port: u16, flag: &str) -> Result<TcpListener> {
    let address = SocketAddr::new(address, port);
    TcpListener::bind(address).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => Error::conflict(
            format!("port {port} is taken"),
            format!("stop what listens there, or choose another with {flag}"),
        ),
        _ => Error::invalid(
            format!("cannot listen on {address}: {error}"),
            format!("check --host and {flag}"),
        ),
    })
}
