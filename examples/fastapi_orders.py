"""FastAPI with async SQLAlchemy. See README.md in this folder."""

import asyncio
import os
from contextlib import asynccontextmanager, suppress

from fastapi import FastAPI, HTTPException
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import DBAPIError, StatementError
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped

import ringid
from ringid.integrations.pydantic import Id
from ringid.integrations.sqlalchemy import id_column

engine = create_async_engine(os.environ.get("DATABASE_URL", "sqlite+aiosqlite:///orders.db"))
new_session = async_sessionmaker(engine, expire_on_commit=False)


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = id_column()
    item: Mapped[str]


class OrderIn(BaseModel):
    item: str


class OrderOut(OrderIn):
    id: Id


@asynccontextmanager
async def lifespan(app):
    # If one worker's start raises, uvicorn stops them all.
    with suppress(ringid.Unavailable):
        await ringid.anext_id()  # so that no request waits for the lease
    with suppress(DBAPIError):  # another worker may be making the table. A real application has migrations
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
    yield
    await engine.dispose()
    await asyncio.to_thread(ringid.close)  # uvicorn ends by SIGTERM, which skips exit handlers


app = FastAPI(lifespan=lifespan)


@app.exception_handler(ringid.Unavailable)
@app.exception_handler(StatementError)  # what SQLAlchemy raises when a column's default has failed
async def no_id_for_now(request, error):
    if not isinstance(getattr(error, "orig", error), ringid.Unavailable):
        raise error
    return JSONResponse({"detail": "try again shortly"}, 503, {"Retry-After": "1"})


@app.post("/orders", response_model=OrderOut, status_code=201)
async def create_order(new: OrderIn):
    async with new_session.begin() as session:
        session.add(order := Order(item=new.item))
    return order


@app.get("/orders/{id}", response_model=OrderOut)
async def read_order(id: Id):
    async with new_session() as session:
        if order := await session.get(Order, id):
            return order
    raise HTTPException(404, "no such order")
