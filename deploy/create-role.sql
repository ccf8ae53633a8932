-- Creates the role that rasidnet connects as. It owns its database and has no other privilege.
-- Run it with psql as a superuser, with the role's password in RASIDNET_PASSWORD.
\getenv password RASIDNET_PASSWORD
CREATE ROLE rasidnet LOGIN PASSWORD :'password';
CREATE DATABASE rasidnet OWNER rasidnet ENCODING 'UTF8' TEMPLATE template0;
